// The definitions for <fasttts/alignment/forward_sum.hpp>, and what its CPU and CUDA paths share.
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
#include <cstddef>
#include <cstdint>
#include <limits>

#include "fasttts/alignment/detail/shape.hpp"
#include "fasttts/alignment/forward_sum.hpp"

namespace fasttts {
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

template <class Where>
std::int64_t forward_sum_workspace_bytes(Where where, const Shape<3>& scores_shape) {
  detail::check_alignment_shape(detail::Check("forward_sum_workspace_bytes"), scores_shape);
  return detail::forward_sum_scratch_bytes(where, scores_shape);
}

template <class Where>
void forward_sum_loss(Where where, RealInput<3, SpaceOf<Where>> scores,
                      const Lengths<SpaceOf<Where>>& frame_lengths,
                      const Lengths<SpaceOf<Where>>& token_lengths,
                      const ForwardSum<SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace,
                      const ForwardSumOptions& options) {
  const detail::ForwardSumProblem<SpaceOf<Where>> problem{
      {scores.shape(), frame_lengths, token_lengths},
      scores,
      out,
      options.blank_score.has_value(),
      options.blank_score.value_or(0)};
  const detail::Check check("forward_sum_loss");
  detail::check_ragged(check, problem.ragged);
  check.input("scores", scores);
  check.output("loss", out.loss, {scores.extent(0)});
  check.optional_output("gradient", out.gradient, scores.shape());
  check.optional_output("status", out.status, {scores.extent(0)});
  check.range("blank_score", problem.blank_score, -1e20F, 1e20F);
  check.workspace(workspace, detail::forward_sum_scratch_bytes(where, scores.shape()));
  if (scores.extent(0) > 0) detail::forward_sum(where, problem, workspace.data());
}

}  // namespace fasttts
