#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace fasttts {

/// How much is added to both ends of a clip before it is cut into frames.
enum class Padding {
  centre,   ///< n_fft / 2, so that frame f is centred on sample f * hop_length
  hifigan,  ///< (n_fft - hop_length) / 2, so that each whole hop gives a frame
  none,
};

enum class PadMode { reflect, zeros };

enum class MelScale {
  slaney,  ///< librosa's default
  htk,     ///< torchaudio's default
};

enum class Logarithm { none, natural, ten, decibels /* 20 log10 */ };

/// The definition of a set of features. The defaults are the `tacotron2` recipe.
///
///     stft   = FFT(window * frame), of the clip after pre-emphasis and then padding
///     linear = (max(|stft|^2, power_floor) + magnitude_epsilon)^(power / 2)
///     level  = log(max(bank * linear + log_offset, log_floor)), and at least the clip's highest
///              level less dynamic_range
///     mel    = clamp(scale * level + shift, clip_min, clip_max)
///     mfcc   = the orthonormal DCT-II of level
struct MelOptions {
  int sample_rate = 22050;
  float preemphasis = 0;  ///< y[n] = x[n] - preemphasis * x[n-1]

  /// From 2 to 4,096. The fastest are the powers of two from 32, and 400, 800, 1,200 and 1,280.
  int n_fft = 1024;
  std::optional<int> win_length;  ///< Up to n_fft. Unset, it is that of `window`, or else n_fft.
  int hop_length = 256;           ///< Up to n_fft
  std::vector<float> window;      ///< Centred in the frame. If empty, a periodic Hann.
  Padding padding = Padding::centre;
  PadMode pad_mode = PadMode::reflect;
  bool drop_last_frame = false;

  int power = 1;  ///< 1 or 2
  float power_floor = 0;
  float magnitude_epsilon = 0;

  int n_mels = 80;                     ///< Up to 512, or 0 for no bank
  double f_min = 0;                    ///< In Hz
  std::optional<double> f_max = 8000;  ///< In Hz. Unset, it is half the sample rate.
  MelScale mel_scale = MelScale::slaney;
  bool unit_area = true;                ///< Else each triangle has a height of 1.
  std::optional<int> bank_sample_rate;  ///< Builds the bank as if for another rate.
  std::vector<float> bank;              ///< [n_mels, n_fft / 2 + 1], in place of the triangles

  Logarithm log = Logarithm::natural;  ///< With `none`, a level is just bank * linear.
  float log_offset = 0;
  float log_floor = 1e-5F;
  std::optional<float> dynamic_range;
  float scale = 1;
  float shift = 0;
  std::optional<float> clip_min;
  std::optional<float> clip_max;
  bool compress_linear = false;  ///< The linear output goes through the same steps as the mel.

  int n_mfcc = 0;  ///< Up to n_mels

  /// The features of a trainer, by a name in docs/spectrogram.md. Throws `Error` for any other.
  static MelOptions recipe(std::string_view name);
};

}  // namespace fasttts

#include "fasttts/spectrogram/detail/recipes.hpp"
