// The definitions for <fasttts/alignment/durations.hpp>, and what its CPU and CUDA paths share.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fasttts/alignment/detail/shape.hpp"
#include "fasttts/alignment/durations.hpp"

namespace fasttts {
namespace detail {

/// From tokens to frames. Any view but `durations` may be absent.
template <class Space>
struct ExpandProblem {
  Ragged<Space> ragged;
  IntegerInput<2, Space> durations;
  RealInput<3, Space> values;
  View<const float, 3, Space> divisors;  ///< A divisor of zero gives zero.
  RealOutput<3, Space> expanded;
  View<std::int32_t, 2, Space> frame_tokens;
  View<Status, 1, Space> status;
};

enum class Pooling { sum, mean, mean_of_nonzero };

/// From frames to tokens.
template <class Space>
struct PoolProblem {
  Ragged<Space> ragged;
  IntegerInput<2, Space> durations;
  RealInput<3, Space> values;
  Pooling pooling;
  RealOutput<3, Space> pooled;
  View<float, 3, Space> counts;
  View<Status, 1, Space> status;
};

template <class Space>
struct CountProblem {
  Ragged<Space> ragged;
  RealInput<3, Space> path;
  View<std::int32_t, 2, Space> durations;
  View<Status, 1, Space> status;
};

std::int64_t durations_scratch_bytes(Cpu where, const Shape<3>& shape);
inline std::int64_t durations_scratch_bytes(Cuda /*where*/, const Shape<3>& /*shape*/) { return 0; }

void expand_tokens(Cpu where, const ExpandProblem<Host>& problem, std::byte* workspace);
void expand_tokens(Cuda where, const ExpandProblem<Device>& problem, std::byte* workspace);
void pool(Cpu where, const PoolProblem<Host>& problem, std::byte* workspace);
void pool(Cuda where, const PoolProblem<Device>& problem, std::byte* workspace);
void count_frames(Cpu where, const CountProblem<Host>& problem, std::byte* workspace);
void count_frames(Cuda where, const CountProblem<Device>& problem, std::byte* workspace);

template <class Where, class Problem>
void check_durations_call(const Check& check, Where where, const Problem& problem,
                          Workspace<SpaceOf<Where>> workspace) {
  check_ragged(check, problem.ragged);
  check.input("durations", problem.durations, {problem.ragged.batch(), problem.ragged.tokens()});
  check.optional_output("status", problem.status, {problem.ragged.batch()});
  check.workspace(workspace, durations_scratch_bytes(where, problem.ragged.shape));
}

/// Checks a pair of [B,C,T] and [B,C,F] views, of which one is the output.
template <class Input, class Output>
void check_channel_pair(const Check& check, const char* input_name, const Input& input,
                        const char* output_name, const Output& output, std::int64_t input_length) {
  check_channels(check, output.extent(1));
  check.input(input_name, input, {output.extent(0), output.extent(1), input_length});
  check.output(output_name, output, output.shape());
}

}  // namespace detail

template <class Where>
std::int64_t durations_workspace_bytes(Where where, const Shape<3>& shape) {
  detail::check_alignment_shape(detail::Check("durations_workspace_bytes"), shape);
  return detail::durations_scratch_bytes(where, shape);
}

template <class Where>
void expand(Where where, RealInput<3, SpaceOf<Where>> values,
            IntegerInput<2, SpaceOf<Where>> durations, const Lengths<SpaceOf<Where>>& token_lengths,
            RealOutput<3, SpaceOf<Where>> expanded, View<Status, 1, SpaceOf<Where>> status,
            Workspace<SpaceOf<Where>> workspace) {
  const Shape<3> shape{expanded.extent(0), expanded.extent(2), values.extent(2)};
  const detail::ExpandProblem<SpaceOf<Where>> problem{
      {shape, {}, token_lengths}, durations, values, {}, expanded, {}, status};
  const detail::Check check("expand");
  detail::check_channel_pair(check, "values", values, "expanded", expanded, shape[2]);
  detail::check_durations_call(check, where, problem, workspace);
  if (shape[0] > 0) detail::expand_tokens(where, problem, workspace.data());
}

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

template <class Where>
void average_by_duration(Where where, RealInput<3, SpaceOf<Where>> values,
                         IntegerInput<2, SpaceOf<Where>> durations,
                         const Lengths<SpaceOf<Where>>& frame_lengths,
                         const Lengths<SpaceOf<Where>>& token_lengths,
                         const Averages<SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace,
                         const AverageOptions& options) {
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

template <class Where>
void average_by_duration_backward(Where where, RealInput<3, SpaceOf<Where>> gradient,
                                  View<const float, 3, SpaceOf<Where>> counts,
                                  IntegerInput<2, SpaceOf<Where>> durations,
                                  const Lengths<SpaceOf<Where>>& token_lengths,
                                  RealOutput<3, SpaceOf<Where>> values_gradient,
                                  Workspace<SpaceOf<Where>> workspace) {
  const Shape<3> shape{values_gradient.extent(0), values_gradient.extent(2), gradient.extent(2)};
  const detail::ExpandProblem<SpaceOf<Where>> problem{
      {shape, {}, token_lengths}, durations, gradient, counts, values_gradient, {}, {}};
  const detail::Check check("average_by_duration_backward");
  detail::check_channel_pair(check, "gradient", gradient, "values_gradient", values_gradient,
                             shape[2]);
  check.input("counts", counts, gradient.shape());
  detail::check_durations_call(check, where, problem, workspace);
  if (shape[0] > 0) detail::expand_tokens(where, problem, workspace.data());
}

template <class Where>
void frame_tokens_from_durations(Where where, IntegerInput<2, SpaceOf<Where>> durations,
                                 const Lengths<SpaceOf<Where>>& token_lengths,
                                 View<std::int32_t, 2, SpaceOf<Where>> frame_tokens,
                                 View<Status, 1, SpaceOf<Where>> status,
                                 Workspace<SpaceOf<Where>> workspace) {
  const Shape<3> shape{frame_tokens.extent(0), frame_tokens.extent(1), durations.extent(1)};
  const detail::ExpandProblem<SpaceOf<Where>> problem{
      {shape, {}, token_lengths}, durations, {}, {}, {}, frame_tokens, status};
  const detail::Check check("frame_tokens_from_durations");
  check.output("frame_tokens", frame_tokens, frame_tokens.shape());
  detail::check_durations_call(check, where, problem, workspace);
  if (shape[0] > 0) detail::expand_tokens(where, problem, workspace.data());
}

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
