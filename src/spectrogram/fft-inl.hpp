// A real FFT with one frame in each SIMD lane, so that it is plain scalar code with no shuffles.
// Included once for each SIMD target.
#if defined(FASTTTS_SPECTROGRAM_FFT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_SPECTROGRAM_FFT_INL
#undef FASTTTS_SPECTROGRAM_FFT_INL
#else
#define FASTTTS_SPECTROGRAM_FFT_INL
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "core/simd-inl.hpp"
#include "fasttts/spectrogram/plan.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// One complex number from each frame.
struct Point {
  Vector re;
  Vector im;
};

HWY_INLINE Point add(Point a, Point b) { return {hn::Add(a.re, b.re), hn::Add(a.im, b.im)}; }
HWY_INLINE Point sub(Point a, Point b) { return {hn::Sub(a.re, b.re), hn::Sub(a.im, b.im)}; }

HWY_INLINE Point conjugate(Point a) { return {a.re, hn::Neg(a.im)}; }

HWY_INLINE Point rotate(Point a, Complex by) {
  const Vector re = splat(by.re);
  const Vector im = splat(by.im);
  return {hn::MulSub(a.re, re, hn::Mul(a.im, im)), hn::MulAdd(a.re, im, hn::Mul(a.im, re))};
}

/// A 4-point DFT in place, leaving bins 0, 2, 1, 3.
HWY_INLINE void butterfly(Point& a, Point& b, Point& c, Point& d) {
  const Point even_sum = add(a, c);
  const Point even_difference = sub(a, c);
  const Point odd_sum = add(b, d);
  const Point odd_rotated{hn::Sub(b.im, d.im), hn::Sub(d.re, b.re)};  // -i (b - d)
  a = add(even_sum, odd_sum);
  b = sub(even_sum, odd_sum);
  c = add(even_difference, odd_rotated);
  d = sub(even_difference, odd_rotated);
}

/// A DFT of a few points, in place. `roots[k]` is exp(-2 pi i k / radix).
template <int radix>
HWY_INLINE void small_dft(Point (&x)[radix], const Complex (&roots)[radix]) {
  if constexpr (radix == 2) {
    const Point first = x[0];
    x[0] = add(first, x[1]);
    x[1] = sub(first, x[1]);
  } else if constexpr (radix == 4) {
    butterfly(x[0], x[1], x[2], x[3]);
    const Point second = x[1];
    x[1] = x[2];
    x[2] = second;
  } else {
    // Points i and radix - i have conjugate twiddle factors, so their sum and their difference need
    // multiplying only by real numbers.
    constexpr int pairs = radix / 2;
    const Point first = x[0];
    Point sums[pairs];
    Point differences[pairs];
    for (int i = 0; i < pairs; ++i) {
      sums[i] = add(x[i + 1], x[radix - 1 - i]);
      differences[i] = sub(x[i + 1], x[radix - 1 - i]);
      x[0] = add(x[0], sums[i]);
    }
    for (int k = 1; k <= pairs; ++k) {
      Point even = first;
      Point odd{splat(0), splat(0)};
      for (int i = 0; i < pairs; ++i) {
        const Vector cosine = splat(roots[(i + 1) * k % radix].re);
        const Vector sine = splat(roots[(i + 1) * k % radix].im);
        even = {hn::MulAdd(sums[i].re, cosine, even.re), hn::MulAdd(sums[i].im, cosine, even.im)};
        odd = {hn::NegMulAdd(differences[i].im, sine, odd.re),
               hn::MulAdd(differences[i].re, sine, odd.im)};
      }
      x[k] = add(even, odd);
      x[radix - k] = sub(even, odd);
    }
  }
}

/// The first butterfly of a pass has no rotation, and in the last passes it is one of very few.
HWY_INLINE Point twiddle(Point a, const Complex* table, std::int64_t step, std::int64_t n) {
  return n == 0 ? a : rotate(a, table[n * step]);
}

/// One radix-4 pass of decimation in frequency. `table[step]` is the `size`-th root of unity.
HWY_INLINE void radix4_pass(Point* HWY_RESTRICT points, std::int64_t size, const Complex* table,
                            std::int64_t step) {
  const std::int64_t quarter = size / 4;
  for (std::int64_t n = 0; n < quarter; ++n) {
    Point a = points[n];
    Point b = points[n + quarter];
    Point c = points[n + 2 * quarter];
    Point d = points[n + 3 * quarter];
    butterfly(a, b, c, d);
    points[n] = a;
    points[n + quarter] = twiddle(b, table, 2 * step, n);
    points[n + 2 * quarter] = twiddle(c, table, step, n);
    points[n + 3 * quarter] = twiddle(d, table, 3 * step, n);
  }
}

/// The same for a radix of 3 or 5.
template <int radix>
HWY_INLINE void odd_pass(Point* HWY_RESTRICT points, std::int64_t size, const Complex* table,
                         std::int64_t step) {
  const std::int64_t part = size / radix;
  Complex roots[radix];
  for (int k = 0; k < radix; ++k) roots[k] = table[k * part * step];
  for (std::int64_t n = 0; n < part; ++n) {
    Point x[radix];
    for (int i = 0; i < radix; ++i) x[i] = points[n + i * part];
    small_dft(x, roots);
    points[n] = x[0];
    for (int k = 1; k < radix; ++k) points[n + k * part] = twiddle(x[k], table, k * step, n);
  }
}

/// A complex FFT in place, leaving the bins in the order of `reverse_digits`. The size is a
/// multiple of 8, with no prime factor over 5. It goes depth first, so that all but the first pass
/// work in the L1 cache.
inline void fft(Point* HWY_RESTRICT points, std::int64_t size, const Complex* table,
                std::int64_t step) {
  if (size == 8) {
    radix4_pass(points, 8, table, step);
    for (int n = 0; n < 8; n += 2) {
      const Point first = points[n];
      points[n] = add(first, points[n + 1]);
      points[n + 1] = sub(first, points[n + 1]);
    }
  } else if (size == 16) {
    radix4_pass(points, 16, table, step);
    for (int n = 0; n < 16; n += 4)
      butterfly(points[n], points[n + 1], points[n + 2], points[n + 3]);
  } else {
    const int radix = is_power_of_two(size) ? 4 : odd_radix(static_cast<int>(size));
    switch (radix) {
      case 3: odd_pass<3>(points, size, table, step); break;
      case 4: radix4_pass(points, size, table, step); break;
      default: odd_pass<5>(points, size, table, step);
    }
    const std::int64_t part = size / radix;
    for (int i = 0; i < radix; ++i) fft(points + i * part, part, table, radix * step);
  }
}

/// Calls `use(k, 2 X[k])` for each bin of n_fft real samples, held as n_fft / 2 complex points.
template <class Use>
HWY_INLINE void real_fft(Point* HWY_RESTRICT points, int n_fft, const FftView& tables, Use use) {
  const int half = n_fft / 2;
  fft(points, half, tables.roots, 2);
  // Bins k and half - k of the complex FFT hold the spectra of the even and the odd samples.
  for (int k = 0; k <= half / 2; ++k) {
    const Point low = points[tables.slots[k]];
    const Point high = points[tables.slots[half - k]];
    const Point even{hn::Add(low.re, high.re), hn::Sub(low.im, high.im)};
    const Point odd = rotate({hn::Add(low.im, high.im), hn::Sub(high.re, low.re)}, tables.roots[k]);
    use(half - k, conjugate(sub(even, odd)));
    use(k, add(even, odd));
  }
}

/// The adjoint of `real_fft`. It leaves the conjugate of point m at `tables.slots[m]`.
inline void real_fft_adjoint(const Point* HWY_RESTRICT bins, int n_fft, const FftView& tables,
                             Point* HWY_RESTRICT points) {
  const int half = n_fft / 2;
  for (int k = 0; k < half / 2; ++k) {
    const Point even = add(bins[k], conjugate(bins[half - k]));
    const Complex root = tables.roots[k];
    const Point odd =
        rotate(sub(bins[k], conjugate(bins[half - k])), {root.im, root.re});  // i conj(root)
    points[k] = conjugate(add(even, odd));
    points[k == 0 ? 0 : half - k] = k == 0 ? add(points[0], sub(even, odd)) : sub(even, odd);
  }
  points[half / 2] = add(bins[half / 2], bins[half / 2]);
  fft(points, half, tables.roots, 2);
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
