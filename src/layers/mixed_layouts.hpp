// An elementwise pass over [B,C,T] tensors of which some have their frames contiguous, and others
// their channels. The shared loops would move the second kind an element at a time. Here each
// tensor moves along its own contiguous axis, in squares that are transposed where they have to be.
// Include it in place of core/loops/loops.hpp.
#pragma once

#define FASTTTS_LOOPS_TARGET_INCLUDE "layers/mixed_layouts-inl.hpp"
#include "core/loops/loops.hpp"

#ifdef FASTTTS_LOOPS_ON_CUDA
#include "layers/mixed_layouts.cuh"
#endif

namespace fasttts::detail::loops::mixed {

#ifndef FASTTTS_LOOPS_ON_CUDA
/// A CPU's tile has one segment of so many channels. Fewer would make short runs of memory where
/// the channels are contiguous.
inline constexpr int band_channels = 64;

inline std::int64_t tile_count(Cpu /*where*/, const Partition& partition) {
  return partition.tasks(band_channels);
}

template <bool sums, class Formula, class AnyJob>
void run_job(const Call& call, const Formula& formula, const AnyJob& job, int tiles) {
  const Partition& partition = job.partition;
  with_target([&](auto target) {
    parallel_for(worker_count(call.where, tiles), tiles, [&](std::int64_t tile, int /*worker*/) {
      const Segment band = partition.segment(static_cast<int>(tile), band_channels);
      run_band(target, std::bool_constant<sums>(), formula, job, band,
               std::min(partition.rows - band.row, band_channels), static_cast<int>(tile));
    });
  });
}
#endif

inline std::int64_t tile_count(const Check& check, const Shape<3>& shape) {
  const std::int64_t tiles = tile_count(Where(), partition_of(check, shape, false, false));
  check.range("the number of tiles", tiles, 0, INT32_MAX);
  return tiles;
}

/// `formula` takes a `Real` for each input, and returns an array with one for each output. With
/// `sums`, each output is an array of floats that gets one sum for each tile.
template <bool sums, class Formula, int inputs_count, int outputs_count>
void run_tiles(const Call& call, const Formula& formula,
               const Operands<inputs_count, outputs_count, Space>& operands) {
  const Check check(call.operation);
  const Shape<3>& shape = operands.shape;
  Job<inputs_count, outputs_count> job;
  job.partition = partition_of(check, shape, false, false);
  const std::int64_t tiles = tile_count(check, shape);
  for (int k = 0; k <= inputs_count; ++k)
    job.inputs[k] = operand_of(check, k < inputs_count ? operands.inputs[k] : operands.mask, shape);
  for (int k = 0; k < outputs_count; ++k) {
    const auto& output = operands.outputs[k];
    job.outputs[k] = operand_of(check, output, sums ? output.shape() : shape);
  }
  run_job<sums>(call, formula, job, static_cast<int>(tiles));
}

}  // namespace fasttts::detail::loops::mixed
