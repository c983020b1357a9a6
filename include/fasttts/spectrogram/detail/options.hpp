// The limits of `MelOptions`, and the values that follow from it.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "fasttts/core/detail/check.hpp"
#include "fasttts/spectrogram/options.hpp"

namespace fasttts::detail {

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

}  // namespace fasttts::detail
