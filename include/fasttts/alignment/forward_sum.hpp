#pragma once

#include <cstdint>
#include <optional>

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/lengths.hpp"
#include "fasttts/core/status.hpp"
#include "fasttts/core/workspace.hpp"

namespace fasttts {

struct ForwardSumOptions {
  std::optional<float> blank_score = -1.0F;
};

/// Where `forward_sum_loss` writes. The views may have any strides.
template <class Space>
struct ForwardSum {
  View<float, 1, Space> loss;       ///< [B]
  RealOutput<3, Space> gradient{};  ///< [B,F,T], optional: d loss / d scores, for each item
  View<Status, 1, Space> status{};  ///< [B], optional
};

/// The workspace that `forward_sum_loss` needs for scores of shape [B,F,T], or any smaller shape.
template <class Where>
std::int64_t forward_sum_workspace_bytes(Where where, const Shape<3>& scores_shape);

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
                      const ForwardSumOptions& options = {});

}  // namespace fasttts

#include "fasttts/alignment/detail/forward_sum.hpp"
