#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "fasttts/core/detail/check.hpp"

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

  int n_fft = 1024;               ///< From 2 to 4,096. Powers of two from 32 are the fastest.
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

namespace detail {

inline constexpr int max_fft = 4096;
inline constexpr int max_mels = 512;

inline int bins_of(const MelOptions& options) { return options.n_fft / 2 + 1; }
inline int bank_rate(const MelOptions& options) {
  return options.bank_sample_rate.value_or(options.sample_rate);
}
inline double top_frequency(const MelOptions& options) {
  return options.f_max.value_or(bank_rate(options) / 2.0);
}

inline int window_length(const MelOptions& options) {
  return options.win_length.value_or(
      options.window.empty() ? options.n_fft : static_cast<int>(options.window.size()));
}

inline void check_table(const Check& check, const char* name, const std::vector<float>& table,
                        int size) {
  check.that(table.empty() || static_cast<int>(table.size()) == size, name, " has ", table.size(),
             " values, but must have ", size);
  check.that(std::all_of(table.begin(), table.end(), [](float x) { return std::isfinite(x); }),
             name, " has a value that is not finite");
}

inline const MelOptions& checked(const MelOptions& options) {
  constexpr float most = std::numeric_limits<float>::max();
  const Check check("MelPlan");
  check.range("sample_rate", options.sample_rate, 1, 10'000'000);
  check.range("preemphasis", options.preemphasis, -1, 1);
  check.range("n_fft", options.n_fft, 2, max_fft);
  check.range("win_length", window_length(options), 1, options.n_fft);
  check.range("hop_length", options.hop_length, 1, options.n_fft);
  check_table(check, "window", options.window, window_length(options));
  check.range("power", options.power, 1, 2);
  check.range("power_floor", options.power_floor, 0, most);
  check.range("magnitude_epsilon", options.magnitude_epsilon, 0, most);

  check.range("n_mels", options.n_mels, 0, max_mels);
  check.range("bank_sample_rate", bank_rate(options), 1, 10'000'000);
  check_table(check, "bank", options.bank, options.n_mels * bins_of(options));
  if (options.n_mels > 0 && options.bank.empty()) {
    const double f_max = top_frequency(options);
    check.range("f_max", f_max, 0, bank_rate(options) / 2.0);
    check.that(options.f_min >= 0 && options.f_min < f_max, "f_min is ", options.f_min,
               ", but must be at least 0 and below f_max, which is ", f_max);
  }

  check.range("log_offset", options.log_offset, 0, most);
  check.range("log_floor", options.log_floor, std::numeric_limits<float>::min(), most);
  check.range("dynamic_range", options.dynamic_range.value_or(0), 0, most);
  check.range("scale", options.scale, -most, most);
  check.range("shift", options.shift, -most, most);
  check.range("clip_min", options.clip_min.value_or(0), -most, most);
  check.range("clip_max", options.clip_max.value_or(most), options.clip_min.value_or(-most), most);
  check.range("n_mfcc", options.n_mfcc, 0, options.n_mels);
  return options;
}

}  // namespace detail
}  // namespace fasttts

#include "fasttts/spectrogram/recipes.hpp"
