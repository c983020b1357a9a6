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
#include "fasttts/spectrogram/tables.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

struct Complex {
  Vector re;
  Vector im;
};

HWY_INLINE Complex add(Complex a, Complex b) { return {hn::Add(a.re, b.re), hn::Add(a.im, b.im)}; }
HWY_INLINE Complex sub(Complex a, Complex b) { return {hn::Sub(a.re, b.re), hn::Sub(a.im, b.im)}; }

HWY_INLINE Complex rotate(Complex a, const FftEntry& by) {
  const Vector re = splat(by.re);
  const Vector im = splat(by.im);
  return {hn::MulSub(a.re, re, hn::Mul(a.im, im)), hn::MulAdd(a.re, im, hn::Mul(a.im, re))};
}

/// A 4-point DFT in place, leaving bins 0, 2, 1, 3.
HWY_INLINE void butterfly(Complex& a, Complex& b, Complex& c, Complex& d) {
  const Complex even_sum = add(a, c);
  const Complex even_difference = sub(a, c);
  const Complex odd_sum = add(b, d);
  const Complex odd_turned{hn::Sub(b.im, d.im), hn::Sub(d.re, b.re)};  // -i (b - d)
  a = add(even_sum, odd_sum);
  b = sub(even_sum, odd_sum);
  c = add(even_difference, odd_turned);
  d = sub(even_difference, odd_turned);
}

/// One radix-4 pass of decimation in frequency. `table[step]` is the `size`-th root of unity.
HWY_INLINE void radix4_pass(Complex* HWY_RESTRICT points, std::int64_t size, const FftEntry* table,
                            std::int64_t step) {
  const std::int64_t quarter = size / 4;
  for (std::int64_t n = 0; n < quarter; ++n) {
    Complex a = points[n];
    Complex b = points[n + quarter];
    Complex c = points[n + 2 * quarter];
    Complex d = points[n + 3 * quarter];
    butterfly(a, b, c, d);
    points[n] = a;
    points[n + quarter] = rotate(b, table[2 * n * step]);
    points[n + 2 * quarter] = rotate(c, table[n * step]);
    points[n + 3 * quarter] = rotate(d, table[3 * n * step]);
  }
}

/// A complex FFT of 8 or more points, in place, leaving the bins in bit-reversed order. It goes
/// depth first, so that all but the first pass work in the L1 cache.
inline void fft(Complex* HWY_RESTRICT points, std::int64_t size, const FftEntry* table,
                std::int64_t step) {
  if (size == 8) {
    radix4_pass(points, 8, table, step);
    for (int n = 0; n < 8; n += 2) {
      const Complex first = points[n];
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

HWY_INLINE Vector magnitude(Complex bin, Vector epsilon) {
  return hn::Sqrt(hn::MulAdd(bin.re, bin.re, hn::MulAdd(bin.im, bin.im, epsilon)));
}

/// Replaces n_fft real samples, held as n_fft / 2 complex points, by sqrt(|2 X[k]|^2 + epsilon).
/// Bin k is left in `points[table[k].slot].re`, but for the last bin, which is in `points[0].im`.
inline void real_fft_magnitudes(Complex* HWY_RESTRICT points, int n_fft, const FftEntry* table,
                                float epsilon) {
  const int half = n_fft / 2;
  fft(points, half, table, 2);
  // Bins k and half - k of the complex FFT hold the spectra of the even and the odd samples.
  for (int k = 0; k <= half / 2; ++k) {
    Complex& low = points[table[k].slot];
    Complex& high = points[table[half - k].slot];
    const Complex even{hn::Add(low.re, high.re), hn::Sub(low.im, high.im)};
    const Complex odd = rotate({hn::Add(low.im, high.im), hn::Sub(high.re, low.re)}, table[k]);
    (k == 0 ? high.im : high.re) = magnitude(sub(even, odd), splat(epsilon));
    low.re = magnitude(add(even, odd), splat(epsilon));
  }
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
