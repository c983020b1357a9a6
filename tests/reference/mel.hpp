// Spectrograms in float64, with Eigen's FFT and dense matrices. It takes the library's options, and
// shares none of its code. The Python tests hold the recipes to librosa and torchaudio.
#pragma once

#include <Eigen/Core>
#include <cmath>
#include <complex>
#include <fasttts/spectrogram/options.hpp>
#include <unsupported/Eigen/FFT>
#include <vector>

namespace reference {

using Eigen::MatrixXd;
using fasttts::MelOptions;

inline MatrixXd bank_of(const MelOptions& o) {
  const int bins = o.n_fft / 2 + 1;
  if (!o.bank.empty())
    return Eigen::Map<const Eigen::MatrixXf>(o.bank.data(), bins, o.n_mels)
        .transpose()
        .cast<double>();
  const double rate = o.bank_sample_rate.value_or(o.sample_rate);
  const bool htk = o.mel_scale == fasttts::MelScale::htk;
  const double linear_step = 200.0 / 3;
  const double log_step = std::log(6.4) / 27;
  const double knee = 1000 / linear_step;
  const auto to_mel = [&](double hz) {
    if (htk) return 2595 * std::log10(1 + hz / 700);
    return hz >= 1000 ? knee + std::log(hz / 1000) / log_step : hz / linear_step;
  };
  const auto to_hz = [&](double mel) {
    if (htk) return 700 * (std::pow(10, mel / 2595) - 1);
    return mel >= knee ? 1000 * std::exp((mel - knee) * log_step) : mel * linear_step;
  };
  const Eigen::ArrayXd edges =
      Eigen::ArrayXd::LinSpaced(o.n_mels + 2, to_mel(o.f_min), to_mel(o.f_max.value_or(rate / 2)))
          .unaryExpr(to_hz);
  const Eigen::ArrayXd hz = Eigen::ArrayXd::LinSpaced(bins, 0, bins - 1) * rate / o.n_fft;

  MatrixXd bank(o.n_mels, bins);
  for (int m = 0; m < o.n_mels; ++m) {
    const Eigen::ArrayXd rising = (hz - edges[m]) / (edges[m + 1] - edges[m]);
    const Eigen::ArrayXd falling = (edges[m + 2] - hz) / (edges[m + 2] - edges[m + 1]);
    bank.row(m) = rising.min(falling).max(0.0) * (o.unit_area ? 2 / (edges[m + 2] - edges[m]) : 1);
  }
  return bank;
}

/// To reflect, it walks outward from each end, turning round whenever it meets the other.
inline std::vector<double> padded(const std::vector<double>& clip, int pad, bool reflects) {
  const int size = static_cast<int>(clip.size());
  std::vector<double> result(size + 2 * pad);
  std::copy(clip.begin(), clip.end(), result.begin() + pad);
  for (int step = 1, inward = 0, direction = 1; reflects && size > 0 && step <= pad; ++step) {
    if (inward + direction < 0 || inward + direction >= size) direction = -direction;
    if (size > 1) inward += direction;
    result[pad - step] = clip[inward];
    result[pad + size - 1 + step] = clip[size - 1 - inward];
  }
  return result;
}

/// [bins, frames]
inline Eigen::MatrixXcd stft(std::vector<double> clip, const MelOptions& o) {
  for (int n = static_cast<int>(clip.size()) - 1; n > 0; --n)
    clip[n] -= o.preemphasis * clip[n - 1];
  const int pad = o.padding == fasttts::Padding::centre    ? o.n_fft / 2
                  : o.padding == fasttts::Padding::hifigan ? (o.n_fft - o.hop_length) / 2
                                                           : 0;
  const std::vector<double> samples = padded(clip, pad, o.pad_mode == fasttts::PadMode::reflect);
  const int spare = static_cast<int>(samples.size()) - o.n_fft;
  const int frames =
      clip.empty() || spare < 0 ? 0 : spare / o.hop_length + (o.drop_last_frame ? 0 : 1);

  const int length =
      o.window.empty() ? o.win_length.value_or(o.n_fft) : static_cast<int>(o.window.size());
  std::vector<double> window(o.n_fft);
  for (int n = 0; n < length; ++n) {
    window[(o.n_fft - length) / 2 + n] =
        o.window.empty() ? std::pow(std::sin(M_PI * n / length), 2) : o.window[n];
  }
  Eigen::FFT<double> fft;
  std::vector<double> frame(o.n_fft);
  std::vector<std::complex<double>> bins;
  Eigen::MatrixXcd result(o.n_fft / 2 + 1, frames);
  for (int f = 0; f < frames; ++f) {
    for (int n = 0; n < o.n_fft; ++n) frame[n] = samples[f * o.hop_length + n] * window[n];
    fft.fwd(bins, frame);
    for (int k = 0; k < result.rows(); ++k) result(k, f) = bins[k];
  }
  return result;
}

inline MatrixXd levels(const MatrixXd& sums, const MelOptions& o) {
  Eigen::ArrayXXd result = (sums.array() + o.log_offset).max(o.log_floor);
  switch (o.log) {
    case fasttts::Logarithm::none: result = sums; break;
    case fasttts::Logarithm::natural: result = result.log(); break;
    case fasttts::Logarithm::ten: result = result.log10(); break;
    case fasttts::Logarithm::decibels: result = 20 * result.log10(); break;
  }
  if (o.dynamic_range && result.size() > 0)
    result = result.max(result.maxCoeff() - *o.dynamic_range);
  return result;
}

inline MatrixXd finished(const MatrixXd& level, const MelOptions& o) {
  return (o.scale * level.array() + o.shift)
      .max(o.clip_min.value_or(-INFINITY))
      .min(o.clip_max.value_or(INFINITY));
}

/// Each is [rows, frames].
struct Features {
  MatrixXd mel;
  MatrixXd mfcc;
  MatrixXd linear;
  MatrixXd real;
  MatrixXd imaginary;
};

inline Features from_linear(const MatrixXd& linear, const MelOptions& o) {
  const MatrixXd level = levels(bank_of(o) * linear, o);
  const MatrixXd dct =
      MatrixXd::NullaryExpr(o.n_mfcc, o.n_mels, [&](Eigen::Index k, Eigen::Index m) {
        return std::sqrt((k > 0 ? 2.0 : 1.0) / o.n_mels) *
               std::cos(M_PI * static_cast<double>(k * (2 * m + 1)) / (2 * o.n_mels));
      });
  return {finished(level, o),
          dct * level,
          o.compress_linear ? finished(levels(linear, o), o) : linear,
          {},
          {}};
}

inline Features features(const std::vector<double>& clip, const MelOptions& o) {
  const Eigen::MatrixXcd bins = stft(clip, o);
  const Eigen::ArrayXXd power = bins.array().abs2().max(o.power_floor) + o.magnitude_epsilon;
  Features result = from_linear(o.power == 1 ? power.sqrt().eval() : power, o);
  result.real = bins.real();
  result.imaginary = bins.imag();
  return result;
}

}  // namespace reference
