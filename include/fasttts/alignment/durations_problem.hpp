// What the CPU and CUDA operations on durations share.
#pragma once

#include <cstdint>

#include "fasttts/alignment/shape.hpp"
#include "fasttts/core/any_view.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"

namespace fasttts::detail {

/// From tokens to frames. Any view but `durations` may be absent.
template <class Space>
struct SpreadProblem {
  Ragged<Space> ragged;
  IntegerInput<2, Space> durations;
  RealInput<3, Space> values;
  View<const float, 3, Space> divisors;  ///< A divisor of zero gives zero.
  RealOutput<3, Space> spread;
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

void spread(Cpu where, const SpreadProblem<Host>& problem, std::byte* workspace);
void spread(Cuda where, const SpreadProblem<Device>& problem, std::byte* workspace);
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

}  // namespace fasttts::detail
