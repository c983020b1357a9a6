#include "alignment/durations.cuh"
#include "simt/launch.cuh"

namespace fasttts::detail {

void expand_tokens(Cuda where, const ExpandProblem<Device>& problem, std::byte* /*workspace*/) {
  const NvtxRange range("fasttts::expand");
  const Tiling tiling(problem.expanded.extent(1), problem.ragged.frames(),
                      rows_are_adjacent(problem.expanded));
  simt::SharedLayout shared;
  const Expand kernel{
      problem, tiling, {shared.take<int>(DurationScan::warps)}, shared.take<int>(tiling.width())};
  simt::launch("expand", where,
               {problem.ragged.batch() * tiling.tiles_per_item(), Tiling::threads, shared.bytes()},
               kernel);
}

void pool(Cuda where, const PoolProblem<Device>& problem, std::byte* /*workspace*/) {
  const NvtxRange range("fasttts::sum_by_duration");
  // The input is the larger, so its layout decides.
  const Tiling tiling(problem.pooled.extent(1), problem.ragged.tokens(),
                      rows_are_adjacent(problem.values));
  simt::SharedLayout shared;
  const PoolFrames kernel{
      problem,
      tiling,
      {shared.take<int>(DurationScan::warps)},
      shared.take<PoolFrames::Span>(tiling.width()),
      shared.take<float>(tiling.lanes == 1 ? Tiling::run_size * Tiling::threads : 0)};
  simt::launch("sum_by_duration", where,
               {problem.ragged.batch() * tiling.tiles_per_item(), Tiling::threads, shared.bytes()},
               kernel);
}

void count_frames(Cuda where, const CountProblem<Device>& problem, std::byte* /*workspace*/) {
  const NvtxRange range("fasttts::durations_from_path");
  const ColumnTiling tiling(problem.ragged.tokens(), rows_are_adjacent(problem.path));
  simt::launch("durations_from_path", where,
               {problem.ragged.batch() * tiling.tiles_per_item, ColumnTiling::threads,
                ColumnTiling::shared_bytes},
               CountFrames{problem, tiling});
}

}  // namespace fasttts::detail
