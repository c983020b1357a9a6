// Two rules of a spectrogram that Python needs for options that no `MelPlan` accepts, since the
// drop-ins compute sizes beyond the kernels' limits in plain PyTorch.
#pragma once

#include <algorithm>
#include <fasttts/spectrogram.hpp>
#include <vector>

namespace fasttts::detail {

inline Framing framing_of(const MelOptions& options) {
  const int padded = options.padding == Padding::centre    ? options.n_fft
                     : options.padding == Padding::hifigan ? options.n_fft - options.hop_length
                                                           : 0;
  return {options.n_fft, options.hop_length, padded / 2, options.pad_mode == PadMode::reflect,
          options.drop_last_frame ? 1 : 0};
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

}  // namespace fasttts::detail
