// The window and the FFT's constants, computed in float64 and rounded once.
//
// A fast size is a real FFT of half as many complex points. Any other size is a complex Stockham
// FFT, with passes of radix 2 to 7. If n_fft has a larger prime factor, it goes through Bluestein's
// convolution: two such FFTs of about twice the size.
#pragma once

#include <cmath>
#include <complex>
#include <vector>

#include "fasttts/core/detail/arithmetic.hpp"
#include "fasttts/spectrogram/detail/options.hpp"

namespace fasttts::detail {

/// Each has GPU kernels of its own. Beside the powers of two, they are the usual windows of speech:
/// 25 and 50 ms at 16 kHz, 50 ms at 24 kHz, and 80 ms at 16 kHz.
inline constexpr int fast_fft_sizes[] = {32,  64,   128,  256,  400,  512,
                                         800, 1024, 1200, 1280, 2048, 4096};

constexpr bool is_fast_fft(int n_fft) {
  bool found = false;
  for (const int size : fast_fft_sizes) found = found || size == n_fft;
  return found;
}

/// A fast FFT's window is halved, because splitting its complex result into the bins of the real
/// signal leaves a factor of two.
constexpr double window_gain(int n_fft) { return is_fast_fft(n_fft) ? 0.5 : 1; }

/// The window, centred in n_fft, and times its gain.
inline std::vector<float> frame_window(const MelOptions& options) {
  const int length = window_length(options);
  Check("MelPlan").range("win_length", length, 1, options.n_fft);
  std::vector<float> window(options.n_fft);
  for (int n = 0; n < length; ++n) {
    const double hann = length == 1 ? 1 : 0.5 - 0.5 * std::cos(2 * pi * n / length);
    const double value = options.window.empty() ? hann : options.window[n];
    window[(options.n_fft - length) / 2 + n] =
        static_cast<float>(value * window_gain(options.n_fft));
  }
  return window;
}

struct alignas(8) Complex {
  float re;
  float im;

  constexpr Complex conjugate() const { return {re, -im}; }
  friend constexpr Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend constexpr Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  friend constexpr Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
};

/// The radix of the next pass over `length` points, or 0 if there is none.
constexpr int next_radix(int length) {
  return length % 4 == 0   ? 4
         : length % 2 == 0 ? 2
         : length % 3 == 0 ? 3
         : length % 5 == 0 ? 5
         : length % 7 == 0 ? 7
                           : 0;
}

/// The points of the complex FFT behind a general size.
constexpr int fft_points(int n_fft) {
  for (int size = n_fft;; size = size == n_fft ? 2 * n_fft - 1 : size + 1) {
    int rest = size;
    while (next_radix(rest) != 0) rest /= next_radix(rest);
    if (rest == 1) return size;
  }
}

/// The factor that a fast FFT takes first, from a size that is not a power of two.
constexpr int odd_radix(int size) { return size % 5 == 0 ? 5 : 3; }

/// Where the CPU's fast FFT leaves bin k: at k with its digits in reverse order.
constexpr int reverse_digits(int k, int size) {
  int slot = 0;
  while (!is_power_of_two(size)) {
    const int radix = odd_radix(size);
    size /= radix;
    slot += k % radix * size;
    k /= radix;
  }
  return slot + reverse_bits(k, size);
}

struct FftConstants {
  std::vector<Complex> roots;     ///< [points]: exp(-2 pi i k / points)
  std::vector<Complex> chirp;     ///< [n_fft]: exp(-pi i k^2 / n_fft), for Bluestein
  std::vector<Complex> response;  ///< [points]: the FFT of the conjugate chirp, over `points`
  std::vector<int> slots;         ///< [n_fft / 2 + 1]: where the CPU's fast FFT leaves each bin

  explicit FftConstants(int n_fft) {
    const auto rounded = [](std::complex<double> z) {
      return Complex{static_cast<float>(z.real()), static_cast<float>(z.imag())};
    };
    const int points = fft_points(n_fft);
    std::vector<double> cosines;
    for (int k = 0; k < points; ++k) {
      roots.push_back(rounded(std::polar(1.0, -2 * pi * k / points)));
      cosines.push_back(std::cos(2 * pi * k / points));
    }
    for (int k = 0; is_fast_fft(n_fft) && k <= n_fft / 2; ++k)
      slots.push_back(reverse_digits(k, n_fft / 2));
    if (points == n_fft) return;

    // The chirp is even, so its transform is a sum of cosines.
    std::vector<std::complex<double>> sums(points);
    for (int n = 0; n < n_fft; ++n) {
      const std::complex<double> value = std::polar(1.0, -pi * (n * n % (2 * n_fft)) / n_fft);
      chirp.push_back(rounded(value));
      const std::complex<double> term = std::conj(value) * ((n == 0 ? 1.0 : 2.0) / points);
      for (int k = 0, phase = 0; k < points; ++k, phase += phase + n < points ? n : n - points)
        sums[k] += term * cosines[phase];
    }
    for (const std::complex<double> sum : sums) response.push_back(rounded(sum));
  }
};

}  // namespace fasttts::detail
