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
    points[n + quarter] = rotate(b, table[2 * n * step]);
    points[n + 2 * quarter] = rotate(c, table[n * step]);
    points[n + 3 * quarter] = rotate(d, table[3 * n * step]);
  }
}

/// A complex FFT of 8 or more points, in place, leaving the bins in bit-reversed order. It goes
/// depth first, so that all but the first pass work in the L1 cache.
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
    radix4_pass(points, size, table, step);
    for (int part = 0; part < 4; ++part) fft(points + part * size / 4, size / 4, table, 4 * step);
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
