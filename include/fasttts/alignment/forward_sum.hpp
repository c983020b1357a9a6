#pragma once

#include <cstdint>
#include <optional>

#include "fasttts/alignment/forward_sum_problem.hpp"

namespace fasttts {

struct ForwardSumOptions {
  std::optional<float> blank_score = -1.0F;
};

/// The workspace that `forward_sum_loss` needs for scores of shape [B,F,T], or any smaller shape.
template <class Where>
std::int64_t forward_sum_workspace_bytes(Where where, const Shape<3>& scores_shape) {
  detail::check_alignment_shape(detail::Check("forward_sum_workspace_bytes"), scores_shape);
  return detail::forward_sum_scratch_bytes(where, scores_shape);
}

/// Minus the log of the total probability of all monotonic paths through `scores` [B,F,T].
///
/// With a blank score it is the loss of RAD-TTS, NeMo and JETS: a blank column is put first, each
/// frame takes a log-softmax over the blank and the item's tokens, and the CTC loss against
/// 1, 2, ..., T is divided by T. Without one it is the recurrence of `align` with log-sum-exp for
/// max, negated, on the scores as given. A score of -1e30 or less forbids its cell.
///
/// An item with no path gets a `Status` that says why, and a loss and gradient of zero. One with a
/// score that matters and is NaN, or 1e30 or more, gets `Status::bad_score` and NaN for both. The
/// gradient's padding is zero. Throws as `align` does. With `Cuda` it is two launches, the
/// gradient included, and does not wait.
template <class Where>
void forward_sum_loss(Where where, RealInput<3, SpaceOf<Where>> scores,
                      const Lengths<SpaceOf<Where>>& frame_lengths,
                      const Lengths<SpaceOf<Where>>& token_lengths,
                      const ForwardSum<SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace,
                      const ForwardSumOptions& options = {}) {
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
