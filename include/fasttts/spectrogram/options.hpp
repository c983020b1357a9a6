#pragma once

#include <limits>
#include <optional>
#include <string_view>

#include "fasttts/core/check.hpp"

namespace fasttts {

/// What is added to both ends of a clip before it is cut into frames.
enum class Padding {
  centre,   ///< Reflects n_fft / 2 samples, so that frame f is centred on sample f * hop_length.
  hifigan,  ///< Reflects (n_fft - hop_length) / 2 samples, so that each whole hop gives a frame.
};

/// The definition of a log-mel spectrogram. Each frame x of the padded clip gives
///
///     ln max(bank * sqrt(|FFT(window * x)|^2 + magnitude_epsilon), log_floor).
///
/// The window is a periodic Hann, centred in the frame. The bank is librosa's default: triangles
/// of unit area on the Slaney scale. The defaults are the `tacotron2` recipe.
struct MelOptions {
  int sample_rate = 22050;
  int n_fft = 1024;                    ///< A power of two from 32 to 4,096
  std::optional<int> win_length;       ///< Up to n_fft. Unset, it is n_fft.
  int hop_length = 256;                ///< Up to n_fft
  int n_mels = 80;                     ///< Up to 512
  double f_min = 0;                    ///< In Hz
  std::optional<double> f_max = 8000;  ///< In Hz. Unset, it is half the sample rate.
  Padding padding = Padding::centre;
  float magnitude_epsilon = 0;
  float log_floor = 1e-5F;

  /// The features of a trainer: "tacotron2", "glow_tts", "hifigan" or "vits".
  /// Throws `Error` for any other name.
  static MelOptions recipe(std::string_view name) {
    MelOptions options;
    if (name == "hifigan") {
      options.padding = Padding::hifigan;
      options.magnitude_epsilon = 1e-9F;
    } else if (name == "vits") {
      options.padding = Padding::hifigan;
      options.magnitude_epsilon = 1e-6F;
      options.f_max.reset();
    } else if (name != "tacotron2" && name != "glow_tts") {
      detail::fail("MelOptions::recipe", "name is \"", name,
                   "\", but must be tacotron2, glow_tts, hifigan or vits");
    }
    return options;
  }
};

namespace detail {

inline constexpr int min_fft = 32;
inline constexpr int max_fft = 4096;
inline constexpr int max_mels = 512;

inline double top_frequency(const MelOptions& options) {
  return options.f_max.value_or(options.sample_rate / 2.0);
}

inline const MelOptions& checked(const MelOptions& options) {
  using Limits = std::numeric_limits<float>;
  const Check check("MelPlan");
  check.range("sample_rate", options.sample_rate, 1, 10'000'000);
  check.range("n_fft", options.n_fft, min_fft, max_fft);
  check.that(is_power_of_two(options.n_fft), "n_fft is ", options.n_fft,
             ", but must be a power of two");
  check.range("win_length", options.win_length.value_or(options.n_fft), 1, options.n_fft);
  check.range("hop_length", options.hop_length, 1, options.n_fft);
  check.range("n_mels", options.n_mels, 1, max_mels);
  const double f_max = top_frequency(options);
  check.range("f_max", f_max, 0, options.sample_rate / 2.0);
  check.that(options.f_min >= 0 && options.f_min < f_max, "f_min is ", options.f_min,
             ", but must be at least 0 and below f_max, which is ", f_max);
  check.range("magnitude_epsilon", options.magnitude_epsilon, 0, Limits::max());
  check.range("log_floor", options.log_floor, Limits::min(), Limits::max());
  return options;
}

}  // namespace detail
}  // namespace fasttts
