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

#include "fasttts/alignment/durations_problem.hpp"

namespace fasttts {

/// The workspace that any function here needs for [B,F,T]. It also serves any smaller shape.
template <class Where>
std::int64_t durations_workspace_bytes(Where where, const Shape<3>& shape) {
  detail::check_alignment_shape(detail::Check("durations_workspace_bytes"), shape);
  return detail::durations_scratch_bytes(where, shape);
}

/// Repeats each token's values for its frames: [B,C,T] to [B,C,F]. It equals a product with the
/// one-hot path. Its gradient is `sum_by_duration`.
template <class Where>
void expand(Where where, RealInput<3, SpaceOf<Where>> values,
            IntegerInput<2, SpaceOf<Where>> durations, const Lengths<SpaceOf<Where>>& token_lengths,
            RealOutput<3, SpaceOf<Where>> expanded, View<Status, 1, SpaceOf<Where>> status,
            Workspace<SpaceOf<Where>> workspace) {
  const Shape<3> shape{expanded.extent(0), expanded.extent(2), values.extent(2)};
  const detail::SpreadProblem<SpaceOf<Where>> problem{
      {shape, {}, token_lengths}, durations, values, {}, expanded, {}, status};
  const detail::Check check("expand");
  detail::check_channel_pair(check, "values", values, "expanded", expanded, shape[2]);
  detail::check_durations_call(check, where, problem, workspace);
  if (shape[0] > 0) detail::spread(where, problem, workspace.data());
}

/// Sums each token's frames, in order: [B,C,F] to [B,C,T].
template <class Where>
void sum_by_duration(Where where, RealInput<3, SpaceOf<Where>> values,
                     IntegerInput<2, SpaceOf<Where>> durations,
                     const Lengths<SpaceOf<Where>>& frame_lengths,
                     const Lengths<SpaceOf<Where>>& token_lengths,
                     RealOutput<3, SpaceOf<Where>> sums, View<Status, 1, SpaceOf<Where>> status,
                     Workspace<SpaceOf<Where>> workspace) {
  const Shape<3> shape{sums.extent(0), values.extent(2), sums.extent(2)};
  const detail::PoolProblem<SpaceOf<Where>> problem{{shape, frame_lengths, token_lengths},
                                                    durations,
                                                    values,
                                                    detail::Pooling::sum,
                                                    sums,
                                                    {},
                                                    status};
  const detail::Check check("sum_by_duration");
  detail::check_channel_pair(check, "values", values, "sums", sums, shape[1]);
  detail::check_durations_call(check, where, problem, workspace);
  if (shape[0] > 0) detail::pool(where, problem, workspace.data());
}

struct AverageOptions {
  /// Divides by the number of frames that are not zero, as NeMo and Coqui do for pitch. JETS
  /// divides by all of them.
  bool skip_zeros = false;
};

template <class Space>
struct Averages {
  RealOutput<3, Space> averages;    ///< [B,C,T]; zero where the divisor is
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
                         const AverageOptions& options = {}) {
  using detail::Pooling;
  const Shape<3> shape{out.averages.extent(0), values.extent(2), out.averages.extent(2)};
  const Pooling pooling = options.skip_zeros ? Pooling::mean_of_nonzero : Pooling::mean;
  const detail::PoolProblem<SpaceOf<Where>> problem{{shape, frame_lengths, token_lengths},
                                                    durations,
                                                    values,
                                                    pooling,
                                                    out.averages,
                                                    out.counts,
                                                    out.status};
  const detail::Check check("average_by_duration");
  detail::check_channel_pair(check, "values", values, "averages", out.averages, shape[1]);
  check.optional_output("counts", out.counts, out.averages.shape());
  detail::check_durations_call(check, where, problem, workspace);
  if (shape[0] > 0) detail::pool(where, problem, workspace.data());
}

/// From the gradient of the averages [B,C,T] to that of the values [B,C,F]. As in the trainers, a
/// skipped zero has the same gradient as the other frames of its token.
template <class Where>
void average_by_duration_backward(Where where, RealInput<3, SpaceOf<Where>> gradient,
                                  View<const float, 3, SpaceOf<Where>> counts,
                                  IntegerInput<2, SpaceOf<Where>> durations,
                                  const Lengths<SpaceOf<Where>>& token_lengths,
                                  RealOutput<3, SpaceOf<Where>> values_gradient,
                                  Workspace<SpaceOf<Where>> workspace) {
  const Shape<3> shape{values_gradient.extent(0), values_gradient.extent(2), gradient.extent(2)};
  const detail::SpreadProblem<SpaceOf<Where>> problem{
      {shape, {}, token_lengths}, durations, gradient, counts, values_gradient, {}, {}};
  const detail::Check check("average_by_duration_backward");
  detail::check_channel_pair(check, "gradient", gradient, "values_gradient", values_gradient,
                             shape[2]);
  check.input("counts", counts, gradient.shape());
  detail::check_durations_call(check, where, problem, workspace);
  if (shape[0] > 0) detail::spread(where, problem, workspace.data());
}

/// The token of each frame, [B,F], with -1 on padding. `dense_path` makes the one-hot path from it.
template <class Where>
void frame_tokens_from_durations(Where where, IntegerInput<2, SpaceOf<Where>> durations,
                                 const Lengths<SpaceOf<Where>>& token_lengths,
                                 View<std::int32_t, 2, SpaceOf<Where>> frame_tokens,
                                 View<Status, 1, SpaceOf<Where>> status,
                                 Workspace<SpaceOf<Where>> workspace) {
  const Shape<3> shape{frame_tokens.extent(0), frame_tokens.extent(1), durations.extent(1)};
  const detail::SpreadProblem<SpaceOf<Where>> problem{
      {shape, {}, token_lengths}, durations, {}, {}, {}, frame_tokens, status};
  const detail::Check check("frame_tokens_from_durations");
  check.output("frame_tokens", frame_tokens, frame_tokens.shape());
  detail::check_durations_call(check, where, problem, workspace);
  if (shape[0] > 0) detail::spread(where, problem, workspace.data());
}

/// Counts, for each token, the frames at which `path` [B,F,T] is not zero.
template <class Where>
void durations_from_path(Where where, RealInput<3, SpaceOf<Where>> path,
                         const Lengths<SpaceOf<Where>>& frame_lengths,
                         const Lengths<SpaceOf<Where>>& token_lengths,
                         View<std::int32_t, 2, SpaceOf<Where>> durations,
                         View<Status, 1, SpaceOf<Where>> status,
                         Workspace<SpaceOf<Where>> workspace) {
  const detail::CountProblem<SpaceOf<Where>> problem{
      {path.shape(), frame_lengths, token_lengths}, path, durations, status};
  const detail::Check check("durations_from_path");
  check.input("path", path);
  check.output("durations", durations, {path.extent(0), path.extent(2)});
  detail::check_durations_call(check, where, problem, workspace);
  if (path.extent(0) > 0) detail::count_frames(where, problem, workspace.data());
}

}  // namespace fasttts
