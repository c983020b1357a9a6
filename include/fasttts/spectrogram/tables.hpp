// The constants of a plan, computed in float64 and rounded once.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "fasttts/core/arithmetic.hpp"
#include "fasttts/spectrogram/options.hpp"

namespace fasttts::detail {

/// The run of FFT bins that one mel band sums. All three fields are multiples of `band_quantum`,
/// with zero weights as filler, so that a GPU reads bins and weights as float4.
struct alignas(8) MelBand {
  std::int32_t first_weight;
  std::int16_t first_bin;
  std::int16_t bins;
};
inline constexpr int band_quantum = 4;

struct SparseBank {
  std::vector<MelBand> bands;
  std::vector<float> weights;

  /// Adds a band, given its weight for every bin.
  void append(const std::vector<float>& row) {
    int begin = 0;
    int end = static_cast<int>(row.size());
    while (end > 0 && row[end - 1] == 0) --end;
    while (begin < end && row[begin] == 0) ++begin;
    begin = round_down(begin, band_quantum);
    const int bins = round_up(end - begin, band_quantum);
    bands.push_back({static_cast<std::int32_t>(weights.size()), static_cast<std::int16_t>(begin),
                     static_cast<std::int16_t>(bins)});
    for (int bin = begin; bin < begin + bins; ++bin) weights.push_back(bin < end ? row[bin] : 0);
  }
};

/// Slaney's scale: linear up to 1 kHz, which is 15 mels, and then 27 mels for each factor of 6.4.
inline double hz_to_mel(double hz) {
  return hz < 1000 ? hz * 15 / 1000 : 15 + 27 * std::log(hz / 1000) / std::log(6.4);
}

inline double mel_to_hz(double mel) {
  return mel < 15 ? mel * 1000 / 15 : 1000 * std::pow(6.4, (mel - 15) / 27);
}

inline SparseBank mel_bank(const MelOptions& options) {
  const double lowest = hz_to_mel(options.f_min);
  const double step = (hz_to_mel(top_frequency(options)) - lowest) / (options.n_mels + 1);
  SparseBank bank;
  std::vector<float> row(options.n_fft / 2 + 1);
  for (int band = 0; band < options.n_mels; ++band) {
    const double left = mel_to_hz(lowest + step * band);
    const double peak = mel_to_hz(lowest + step * (band + 1));
    const double right = mel_to_hz(lowest + step * (band + 2));
    for (std::size_t bin = 0; bin < row.size(); ++bin) {
      const double hz = static_cast<double>(bin) * options.sample_rate / options.n_fft;
      const double height = std::min((hz - left) / (peak - left), (right - hz) / (right - peak));
      row[bin] = static_cast<float>(std::max(height, 0.0) * 2 / (right - left));
    }
    bank.append(row);
  }
  return bank;
}

/// The window, centred in n_fft and halved: untangling a real FFT leaves a factor of two.
inline std::vector<float> halved_window(const MelOptions& options) {
  const int length = options.win_length.value_or(options.n_fft);
  const int first = (options.n_fft - length) / 2;
  std::vector<float> window(options.n_fft);
  for (int n = 0; n < length; ++n) {
    const double hann = length == 1 ? 1 : 0.5 - 0.5 * std::cos(2 * pi * n / length);
    window[first + n] = static_cast<float>(hann / 2);
  }
  return window;
}

/// exp(-2 pi i k / n_fft), and where an in-place FFT of n_fft / 2 points leaves its bin k.
struct FftEntry {
  float re;
  float im;
  int slot;
};

inline std::vector<FftEntry> fft_table(int n_fft) {
  std::vector<FftEntry> table(n_fft);
  for (int k = 0; k < n_fft; ++k) {
    const double angle = -2 * pi * k / n_fft;
    table[k] = {static_cast<float>(std::cos(angle)), static_cast<float>(std::sin(angle)),
                reverse_bits(k, n_fft / 2)};
  }
  return table;
}

}  // namespace fasttts::detail
