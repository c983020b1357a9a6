// What the CPU and CUDA forward sums share.
//
// Column t has two states: its token, and the blank before it. From one frame to the next,
//
//     arriving = blank[t] + token[t-1]
//     blank[t] = exp(blank_score) * arriving
//     token[t] = exp(score[t]) * (token[t] + arriving).
//
// The path enters as token[-1] = 1, and leaves through an extra cell (F,T) of score 0, which then
// holds the total. These are probabilities, not logarithms: each is a float mantissa with a float
// exponent of its own, so a sum costs no logarithm and loses no digits. Exponents are exact up to
// 2^24, and to keep them small each frame's scores are taken relative to an offset.
//
// Each sum records its first term's share. Going back, the posterior is split by those shares,
// which takes only plain floats.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "fasttts/alignment/shape.hpp"
#include "fasttts/core/any_view.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"

namespace fasttts {

/// Where `forward_sum_loss` writes. The views may have any strides.
template <class Space>
struct ForwardSum {
  View<float, 1, Space> loss;       ///< [B]
  RealOutput<3, Space> gradient{};  ///< [B,F,T], optional: of each item's loss, by its scores
  View<Status, 1, Space> status{};  ///< [B], optional
};

namespace detail {

inline constexpr double ln_2 = 0.693147180559945309;

/// The exponent of a probability of zero. No sum of valid scores comes within half of it.
inline constexpr float zero_exponent = -1e38F;

template <class Space>
struct ForwardSumProblem {
  Ragged<Space> ragged;
  RealInput<3, Space> scores;
  ForwardSum<Space> out;
  bool has_blank;
  float blank_score;

  /// `log_total` is over the scores less their offsets. `correction` is what makes that the log of
  /// the softmaxes' product, or with no blank, of the scores' own.
  constexpr float loss(Status status, double log_total, double correction, int tokens) const {
    if (status != Status::ok) return failed_value(status);
    return static_cast<float>(-(log_total + correction) / (has_blank ? tokens : 1));
  }

  /// NaN must reach a loss scaler. Any other failure should not stop training.
  static constexpr float failed_value(Status status) {
    return status == Status::bad_score ? std::numeric_limits<float>::quiet_NaN() : 0;
  }
};

std::int64_t forward_sum_scratch_bytes(Cpu where, const Shape<3>& shape);
std::int64_t forward_sum_scratch_bytes(Cuda where, const Shape<3>& shape);
void forward_sum(Cpu where, const ForwardSumProblem<Host>& problem, std::byte* workspace);
void forward_sum(Cuda where, const ForwardSumProblem<Device>& problem, std::byte* workspace);

}  // namespace detail
}  // namespace fasttts
