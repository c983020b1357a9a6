// Log-mel spectrograms in float64, with Eigen's FFT and a dense bank. It shares no code with the
// library.
#pragma once

#include <Eigen/Core>
#include <cmath>
#include <complex>
#include <unsupported/Eigen/FFT>
#include <vector>

namespace reference {

struct MelSettings {
  int sample_rate;
  int n_fft;
  int win_length;
  int hop_length;
  int pad;
  int n_mels;
  double f_min;
  double f_max;
  double epsilon;
  double floor;
};

inline Eigen::MatrixXd slaney_bank(const MelSettings& s) {
  const double linear_step = 200.0 / 3;
  const double log_step = std::log(6.4) / 27;
  const double knee = 1000 / linear_step;
  const auto to_mel = [&](double hz) {
    return hz >= 1000 ? knee + std::log(hz / 1000) / log_step : hz / linear_step;
  };
  const Eigen::ArrayXd mels =
      Eigen::ArrayXd::LinSpaced(s.n_mels + 2, to_mel(s.f_min), to_mel(s.f_max));
  const Eigen::ArrayXd edges =
      (mels >= knee).select(1000 * ((mels - knee) * log_step).exp(), mels * linear_step);
  const Eigen::ArrayXd hz = Eigen::ArrayXd::LinSpaced(s.n_fft / 2 + 1, 0, s.sample_rate / 2.0);

  Eigen::MatrixXd bank(s.n_mels, hz.size());
  for (int m = 0; m < s.n_mels; ++m) {
    const Eigen::ArrayXd rising = (hz - edges[m]) / (edges[m + 1] - edges[m]);
    const Eigen::ArrayXd falling = (edges[m + 2] - hz) / (edges[m + 2] - edges[m + 1]);
    bank.row(m) = rising.min(falling).max(0.0) * 2 / (edges[m + 2] - edges[m]);
  }
  return bank;
}

/// Walks outward from each end, turning round whenever it meets the other.
inline std::vector<double> reflect_pad(const std::vector<double>& clip, int pad) {
  const int size = static_cast<int>(clip.size());
  std::vector<double> padded(size + 2 * pad);
  std::copy(clip.begin(), clip.end(), padded.begin() + pad);
  for (int step = 1, inward = 0, direction = 1; step <= pad; ++step) {
    if (inward + direction < 0 || inward + direction >= size) direction = -direction;
    if (size > 1) inward += direction;
    padded[pad - step] = clip[inward];
    padded[pad + size - 1 + step] = clip[size - 1 - inward];
  }
  return padded;
}

/// [n_mels, frames]
inline Eigen::MatrixXd log_mel(const std::vector<double>& clip, const MelSettings& s) {
  const int spare = static_cast<int>(clip.size()) + 2 * s.pad - s.n_fft;
  if (clip.empty() || spare < 0) return Eigen::MatrixXd(s.n_mels, 0);
  const std::vector<double> padded = reflect_pad(clip, s.pad);

  std::vector<double> window(s.n_fft);
  for (int n = 0; n < s.win_length; ++n) {
    window[(s.n_fft - s.win_length) / 2 + n] = std::pow(std::sin(M_PI * n / s.win_length), 2);
  }

  Eigen::FFT<double> fft;
  std::vector<double> frame(s.n_fft);
  std::vector<std::complex<double>> bins;
  Eigen::MatrixXd magnitudes(s.n_fft / 2 + 1, 1 + spare / s.hop_length);
  for (int f = 0; f < magnitudes.cols(); ++f) {
    for (int n = 0; n < s.n_fft; ++n) frame[n] = padded[f * s.hop_length + n] * window[n];
    fft.fwd(bins, frame);
    for (int k = 0; k < magnitudes.rows(); ++k)
      magnitudes(k, f) = std::sqrt(std::norm(bins[k]) + s.epsilon);
  }
  return (slaney_bank(s) * magnitudes).array().max(s.floor).log();
}

/// The trainers' settings, written out from their own configuration files.
inline constexpr MelSettings tacotron2{22050, 1024, 1024, 256, 512, 80, 0, 8000, 0, 1e-5};
inline constexpr MelSettings hifigan{22050, 1024, 1024, 256, 384, 80, 0, 8000, 1e-9, 1e-5};
inline constexpr MelSettings vits{22050, 1024, 1024, 256, 384, 80, 0, 11025, 1e-6, 1e-5};

}  // namespace reference
