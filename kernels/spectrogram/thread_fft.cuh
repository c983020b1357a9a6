// A complex FFT in one thread's registers. Every index and twiddle is a compile-time constant.
#pragma once

#include <utility>

#include "fasttts/spectrogram/detail/fft_tables.hpp"
#include "simt/simt.cuh"

namespace fasttts::detail {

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
    const Complex rotated = k == 0 ? odd : Complex{odd.im, -odd.re};
    odd = even - rotated;
    even = even + rotated;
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

/// Adds points i and n - i to bins k and n - k. Their twiddle factors are conjugates, so their sum
/// and their difference need multiplying only by real numbers.
template <int n, int stride, int k, int i>
FASTTTS_DEVICE void add_pair(const Complex* points, Complex& even, Complex& odd) {
  constexpr int phase = i * k % n;
  constexpr Complex w =
      2 * phase < n ? constant_root(phase, n) : constant_root(n - phase, n).conjugate();
  const Complex sum = points[i * stride] + points[(n - i) * stride];
  const Complex difference = points[i * stride] - points[(n - i) * stride];
  even = {fmaf(sum.re, w.re, even.re), fmaf(sum.im, w.re, even.im)};
  odd = {fmaf(-difference.im, w.im, odd.re), fmaf(difference.re, w.im, odd.im)};
  if constexpr (i < n / 2) add_pair<n, stride, k, i + 1>(points, even, odd);
}

template <int n, int stride, int k = 0>
FASTTTS_DEVICE void odd_dft(const Complex* points, Complex* bins) {
  Complex even = points[0];
  Complex odd{0, 0};
  add_pair<n, stride, k, 1>(points, even, odd);
  bins[k] = k == 0 ? even : even + odd;
  if constexpr (k > 0) bins[n - k] = even - odd;
  if constexpr (k < n / 2) odd_dft<n, stride, k + 1>(points, bins);
}

/// The DFT of `n` points, `stride` apart. `bins` is in natural order.
template <int n, int stride = 1>
FASTTTS_DEVICE void thread_fft(const Complex* points, Complex* bins) {
  if constexpr (n == 1) {
    bins[0] = points[0];
  } else if constexpr (is_power_of_two(n)) {
    thread_fft<n / 2, 2 * stride>(points, bins);
    thread_fft<n / 2, 2 * stride>(points + stride, bins + n / 2);
    combine_halves<n>(bins, std::make_integer_sequence<int, n / 2>());
  } else if constexpr (n == 3 || n == 5 || n == 7) {
    odd_dft<n, stride>(points, bins);
  } else {
    // Good's prime-factor algorithm. Coprime factors need no twiddles between them, only a
    // permutation, which costs nothing in registers.
    constexpr int radix = odd_radix(n);
    constexpr int rest = n / radix;
    static_assert(radix * rest == n && rest % radix != 0);
    Complex columns[n];
    FASTTTS_UNROLL
    for (int j = 0; j < rest; ++j) {
      Complex column[radix];
      FASTTTS_UNROLL
      for (int i = 0; i < radix; ++i) column[i] = points[(rest * i + radix * j) % n * stride];
      thread_fft<radix>(column, columns + j * radix);
    }
    Complex rows[radix][rest];
    FASTTTS_UNROLL
    for (int i = 0; i < radix; ++i) thread_fft<rest, radix>(columns + i, rows[i]);
    FASTTTS_UNROLL
    for (int k = 0; k < n; ++k) bins[k] = rows[k % radix][k % rest];
  }
}

}  // namespace fasttts::detail
