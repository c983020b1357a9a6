// The definitions for <fasttts/alignment/segments.hpp>, and what its CPU and CUDA paths share.
#pragma once

#include <cstdint>

#include "fasttts/alignment/detail/shape.hpp"
#include "fasttts/alignment/segments.hpp"

namespace fasttts {
namespace detail {

/// The limit is this high because waveforms are sliced too.
inline constexpr std::int64_t max_sliced_frames = 2'000'000'000;

/// `count` frames move from `from` in the input to `to` in the output. The rest are zero.
struct Shift {
  int from;
  int to;
  int count;
  Status status;
};

/// Slicing and its gradient are one copy, in opposite directions.
template <class Space>
struct SegmentsProblem {
  RealInput<3, Space> input;
  IntegerInput<1, Space> offsets;
  Lengths<Space> lengths;
  RealOutput<3, Space> output;
  View<Status, 1, Space> status;
  bool backward;

  constexpr std::int64_t frames() const { return backward ? output.extent(2) : input.extent(2); }

  constexpr Shift shift(std::int64_t offset, std::int64_t length) const {
    const std::int64_t size = backward ? input.extent(2) : output.extent(2);
    const std::int64_t count = size < length ? size : length;
    if (length < 0 || length > frames()) return {0, 0, 0, Status::bad_length};
    if (offset < 0 || offset > length - count) return {0, 0, 0, Status::bad_offset};
    const auto start = static_cast<int>(offset);
    return {backward ? 0 : start, backward ? start : 0, static_cast<int>(count), Status::ok};
  }
};

void copy_segments(Cpu where, const SegmentsProblem<Host>& problem);
void copy_segments(Cuda where, const SegmentsProblem<Device>& problem);

template <class Where>
void run_segments(const Check& check, Where where, const SegmentsProblem<SpaceOf<Where>>& problem) {
  const auto [batch, channels, frames] = problem.input.shape();
  check.range("the batch size", batch, 0, max_batch);
  check_channels(check, channels);
  check.range("the number of frames", frames, 0, max_sliced_frames);
  check.range("the number of frames", problem.output.extent(2), 0, max_sliced_frames);
  check.input(problem.backward ? "gradient" : "values", problem.input);
  check.input("offsets", problem.offsets, {batch});
  check.lengths("lengths", problem.lengths, batch);
  check.output(problem.backward ? "values_gradient" : "segments", problem.output,
               {batch, channels, problem.output.extent(2)});
  check.optional_output("status", problem.status, {batch});
  if (batch > 0) copy_segments(where, problem);
}

}  // namespace detail

template <class Where>
void slice_segments(Where where, RealInput<3, SpaceOf<Where>> values,
                    IntegerInput<1, SpaceOf<Where>> offsets, const Lengths<SpaceOf<Where>>& lengths,
                    RealOutput<3, SpaceOf<Where>> segments,
                    View<Status, 1, SpaceOf<Where>> status) {
  detail::run_segments(detail::Check("slice_segments"), where,
                       {values, offsets, lengths, segments, status, false});
}

template <class Where>
void slice_segments_backward(Where where, RealInput<3, SpaceOf<Where>> gradient,
                             IntegerInput<1, SpaceOf<Where>> offsets,
                             const Lengths<SpaceOf<Where>>& lengths,
                             RealOutput<3, SpaceOf<Where>> values_gradient) {
  detail::run_segments(detail::Check("slice_segments_backward"), where,
                       {gradient, offsets, lengths, values_gradient, {}, true});
}

}  // namespace fasttts
