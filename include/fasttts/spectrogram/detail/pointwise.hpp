// The elementwise steps, and their derivatives. NaN passes through each of them.
#pragma once

#include <cmath>
#include <limits>

#include "fasttts/spectrogram/options.hpp"

namespace fasttts::detail {

/// From |stft|^2 to the linear spectrum.
struct Magnitude {
  bool takes_root;
  float floor;
  float epsilon;

  constexpr float radicand(float power) const { return (power < floor ? floor : power) + epsilon; }
};

/// From a bank's sum to its level, and from a level to the output.
struct Compression {
  static constexpr float unlimited = std::numeric_limits<float>::infinity();

  float log_gain = 0;  ///< Of the natural logarithm, or 0 for none
  float offset = 0;
  float floor = 0;
  float range = unlimited;
  float scale = 1;
  float shift = 0;
  float low = -unlimited;
  float high = unlimited;

  static Compression of(const MelOptions& o) {
    const double decades = o.log == Logarithm::decibels ? 20 : o.log == Logarithm::ten ? 1 : 0;
    const auto gain =
        static_cast<float>(o.log == Logarithm::natural ? 1 : decades / std::log(10.0));
    return {gain,
            o.log_offset,
            o.log_floor,
            o.dynamic_range.value_or(unlimited),
            o.scale,
            o.shift,
            o.clip_min.value_or(-unlimited),
            o.clip_max.value_or(unlimited)};
  }

  /// The same compression without its last steps: the dynamic range, scale, shift and clamp.
  constexpr Compression unfinished() const { return {log_gain, offset, floor}; }

  constexpr float log_argument(float sum) const {
    return sum + offset < floor ? floor : sum + offset;
  }

  constexpr float level_derivative(float sum) const {
    return log_gain == 0 ? 1 : sum + offset < floor ? 0 : log_gain / (sum + offset);
  }

  constexpr float finish(float level) const {
    const float value = scale * level + shift;
    const float raised = value < low ? low : value;
    return raised > high ? high : raised;
  }

  constexpr float finish_derivative(float level) const {
    const float value = scale * level + shift;
    return value < low || value > high ? 0 : scale;
  }
};

}  // namespace fasttts::detail
