// A complex FFT in one thread's registers. Every index and twiddle is a compile-time constant.
#pragma once

#include <utility>

#include "simt/simt.cuh"

namespace fasttts::detail {

struct alignas(8) Complex {
  float re;
  float im;

  friend constexpr Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend constexpr Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  friend constexpr Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
};

/// exp(-2 pi i k / n) for k < n / 2, by its Taylor series: std::cos is not constexpr.
constexpr Complex constant_root(int k, int n) {
  const double angle = 2 * pi * k / n;
  double cosine = 0;
  double sine = 0;
  double term = 1;
  for (int power = 0; power < 32; power += 2) {
    cosine += term;
    term *= angle / (power + 1);
    sine += term;
    term *= -angle / (power + 2);
  }
  return {static_cast<float>(cosine), static_cast<float>(-sine)};
}

/// (even, odd) becomes (even + w odd, even - w odd), for w = exp(-2 pi i k / n).
template <int k, int n>
FASTTTS_DEVICE void butterfly(Complex& even, Complex& odd) {
  if constexpr (k == 0 || 4 * k == n) {
    const Complex turned = k == 0 ? odd : Complex{odd.im, -odd.re};
    odd = even - turned;
    even = even + turned;
  } else {
    // Six fused multiply-adds, since even - w odd = 2 even - (even + w odd).
    constexpr Complex w = constant_root(k, n);
    const Complex sum{fmaf(w.re, odd.re, fmaf(-w.im, odd.im, even.re)),
                      fmaf(w.re, odd.im, fmaf(w.im, odd.re, even.im))};
    odd = {fmaf(2, even.re, -sum.re), fmaf(2, even.im, -sum.im)};
    even = sum;
  }
}

template <int n, int... k>
FASTTTS_DEVICE void combine_halves(Complex* bins, std::integer_sequence<int, k...> /*indices*/) {
  (butterfly<k, n>(bins[k], bins[k + n / 2]), ...);
}

/// The DFT of `n` points, `stride` apart, by decimation in time. `bins` is in natural order.
template <int n, int stride = 1>
FASTTTS_DEVICE void thread_fft(const Complex* points, Complex* bins) {
  if constexpr (n == 1) {
    bins[0] = points[0];
  } else {
    thread_fft<n / 2, 2 * stride>(points, bins);
    thread_fft<n / 2, 2 * stride>(points + stride, bins + n / 2);
    combine_halves<n>(bins, std::make_integer_sequence<int, n / 2>());
  }
}

}  // namespace fasttts::detail
