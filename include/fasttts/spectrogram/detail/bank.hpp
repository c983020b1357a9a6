// The filter bank and the DCT, computed in float64 and rounded once.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "fasttts/core/detail/arithmetic.hpp"
#include "fasttts/spectrogram/detail/options.hpp"

namespace fasttts::detail {

/// The run of columns in which a matrix row is not zero. All three fields are multiples of
/// `row_quantum`, with zero weights as filler, so that a GPU reads values and weights as float4.
struct alignas(8) SparseRow {
  std::int32_t first_weight;
  std::int16_t first_column;
  std::int16_t columns;
};
inline constexpr int row_quantum = 4;

struct SparseMatrix {
  std::vector<SparseRow> rows;
  std::vector<float> weights;

  template <class Entry>
  SparseMatrix(int row_count, int column_count, Entry entry) {
    for (int row = 0; row < row_count; ++row) {
      int begin = 0;
      int end = column_count;
      while (end > 0 && entry(row, end - 1) == 0) --end;
      while (begin < end && entry(row, begin) == 0) ++begin;
      begin = round_down(begin, row_quantum);
      const int count = round_up(end - begin, row_quantum);
      rows.push_back({static_cast<std::int32_t>(weights.size()), static_cast<std::int16_t>(begin),
                      static_cast<std::int16_t>(count)});
      for (int column = begin; column < begin + count; ++column)
        weights.push_back(column < end ? entry(row, column) : 0);
    }
  }
};

/// Slaney's scale is linear up to 1 kHz, which is 15 mels, and then has 27 for each factor of 6.4.
inline double hz_to_mel(double hz, MelScale scale) {
  if (scale == MelScale::htk) return std::log1p(hz / 700);
  return hz < 1000 ? hz * 15 / 1000 : 15 + 27 * std::log(hz / 1000) / std::log(6.4);
}

inline double mel_to_hz(double mel, MelScale scale) {
  if (scale == MelScale::htk) return 700 * std::expm1(mel);
  return mel < 15 ? mel * 1000 / 15 : 1000 * std::pow(6.4, (mel - 15) / 27);
}

/// The triangular filters [n_mels, bins], before they are rounded to float32.
inline std::vector<double> triangular_bank(const MelOptions& options) {
  const double lowest = hz_to_mel(options.f_min, options.mel_scale);
  const double step =
      (hz_to_mel(top_frequency(options), options.mel_scale) - lowest) / (options.n_mels + 1);
  std::vector<double> bank;
  for (int band = 0; band < options.n_mels; ++band) {
    const double left = mel_to_hz(lowest + step * band, options.mel_scale);
    const double peak = mel_to_hz(lowest + step * (band + 1), options.mel_scale);
    const double right = mel_to_hz(lowest + step * (band + 2), options.mel_scale);
    for (int bin = 0; bin < bins_of(options); ++bin) {
      const double hz = static_cast<double>(bin) * bank_rate(options) / options.n_fft;
      const double height = std::min((hz - left) / (peak - left), (right - hz) / (right - peak));
      bank.push_back(std::max(height, 0.0) * (options.unit_area ? 2 / (right - left) : 1));
    }
  }
  return bank;
}

/// The user's bank [n_mels, bins], or else the triangular filters.
inline std::vector<float> dense_bank(const MelOptions& options) {
  if (!options.bank.empty()) return options.bank;
  const std::vector<double> bank = triangular_bank(options);
  return {bank.begin(), bank.end()};
}

/// [n_mfcc, n_mels]
inline std::vector<float> dct_matrix(const MelOptions& options) {
  std::vector<float> matrix;
  for (int k = 0; k < options.n_mfcc; ++k) {
    const double gain = std::sqrt((k == 0 ? 1.0 : 2.0) / options.n_mels);
    for (int band = 0; band < options.n_mels; ++band) {
      matrix.push_back(static_cast<float>(gain * std::cos(pi * k * (band + 0.5) / options.n_mels)));
    }
  }
  return matrix;
}

}  // namespace fasttts::detail
