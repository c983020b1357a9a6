// Between tokens and frames, by durations [B,T]: token t has the frames from the sum of the
// durations before it. A duration may be zero, and those of padding tokens may hold anything.
//
// Views may have any strides, so [B,T,C] memory is `view.transposed(1, 2)`. Padding is written as
// zero. An item with a negative duration, or whose durations add up to more than its frames, gets
// `Status::bad_duration` and is all padding. `status` is [B], and optional.
//
// Each function throws `Error` if shapes disagree or the workspace is too small, and has the limits
// of `align`. With `Cuda` each is one launch, and does not wait.
#pragma once

#include <cstdint>

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/lengths.hpp"
#include "fasttts/core/status.hpp"
#include "fasttts/core/workspace.hpp"

namespace fasttts {

/// The workspace that any function here needs for [B,F,T]. It also serves any smaller shape.
template <class Where>
std::int64_t durations_workspace_bytes(Where where, const Shape<3>& shape);

/// Repeats each token's values for its frames: [B,C,T] to [B,C,F]. It equals a product with the
/// one-hot path. Its gradient is `sum_by_duration`.
template <class Where>
void expand(Where where, RealInput<3, SpaceOf<Where>> values,
            IntegerInput<2, SpaceOf<Where>> durations, const Lengths<SpaceOf<Where>>& token_lengths,
            RealOutput<3, SpaceOf<Where>> expanded, View<Status, 1, SpaceOf<Where>> status,
            Workspace<SpaceOf<Where>> workspace);

/// Sums each token's frames, in order: [B,C,F] to [B,C,T].
template <class Where>
void sum_by_duration(Where where, RealInput<3, SpaceOf<Where>> values,
                     IntegerInput<2, SpaceOf<Where>> durations,
                     const Lengths<SpaceOf<Where>>& frame_lengths,
                     const Lengths<SpaceOf<Where>>& token_lengths,
                     RealOutput<3, SpaceOf<Where>> sums, View<Status, 1, SpaceOf<Where>> status,
                     Workspace<SpaceOf<Where>> workspace);

struct AverageOptions {
  /// Divides by the number of frames that are not zero, as NeMo and Coqui do for pitch. JETS
  /// divides by all of them.
  bool skip_zeros = false;
};

template <class Space>
struct Averages {
  RealOutput<3, Space> averages;    ///< [B,C,T]; zero where the divisor is zero
  View<float, 3, Space> counts{};   ///< [B,C,T], optional: the divisors, which the gradient needs
  View<Status, 1, Space> status{};  ///< [B], optional
};

/// Averages each token's frames of `values`, which is [B,C,F].
template <class Where>
void average_by_duration(Where where, RealInput<3, SpaceOf<Where>> values,
                         IntegerInput<2, SpaceOf<Where>> durations,
                         const Lengths<SpaceOf<Where>>& frame_lengths,
                         const Lengths<SpaceOf<Where>>& token_lengths,
                         const Averages<SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace,
                         const AverageOptions& options = {});

/// From the gradient of the averages [B,C,T] to that of the values [B,C,F]. As in the trainers, a
/// skipped zero has the same gradient as the other frames of its token.
template <class Where>
void average_by_duration_backward(Where where, RealInput<3, SpaceOf<Where>> gradient,
                                  View<const float, 3, SpaceOf<Where>> counts,
                                  IntegerInput<2, SpaceOf<Where>> durations,
                                  const Lengths<SpaceOf<Where>>& token_lengths,
                                  RealOutput<3, SpaceOf<Where>> values_gradient,
                                  Workspace<SpaceOf<Where>> workspace);

/// The token of each frame, [B,F], with -1 on padding. `dense_path` makes the one-hot path from it.
template <class Where>
void frame_tokens_from_durations(Where where, IntegerInput<2, SpaceOf<Where>> durations,
                                 const Lengths<SpaceOf<Where>>& token_lengths,
                                 View<std::int32_t, 2, SpaceOf<Where>> frame_tokens,
                                 View<Status, 1, SpaceOf<Where>> status,
                                 Workspace<SpaceOf<Where>> workspace);

/// Counts, for each token, the frames at which `path` [B,F,T] is not zero.
template <class Where>
void durations_from_path(Where where, RealInput<3, SpaceOf<Where>> path,
                         const Lengths<SpaceOf<Where>>& frame_lengths,
                         const Lengths<SpaceOf<Where>>& token_lengths,
                         View<std::int32_t, 2, SpaceOf<Where>> durations,
                         View<Status, 1, SpaceOf<Where>> status,
                         Workspace<SpaceOf<Where>> workspace);

}  // namespace fasttts

#include "fasttts/alignment/detail/durations.hpp"
