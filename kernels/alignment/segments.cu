#include "fasttts/alignment/segments.hpp"

#include "core/lengths.cuh"
#include "core/runs.cuh"
#include "simt/launch.cuh"

namespace fasttts::detail {

struct CopySegments {
  static constexpr int max_threads = Tiling::threads;
  static constexpr int min_blocks = 4;

  SegmentsProblem<Device> problem;
  Tiling tiling;

  FASTTTS_DEVICE void operator()() const {
    const Run run = tiling.run(simt::block_index());
    const Shift shift = problem.shift(load_integer(problem.offsets, run.item),
                                      length_of(problem.lengths, run.item, problem.frames()));
    const int index = run.column - shift.to;
    float values[Tiling::run_size];
    load_run(problem.input,
             run.at_column(shift.from + index).only_if(index >= 0 && index < shift.count), values);
    store_run(problem.output, run, values);
    report(problem.status, run, shift.status);
  }
};

void copy_segments(Cuda where, const SegmentsProblem<Device>& problem) {
  const NvtxRange range("fasttts::slice_segments");
  const Tiling tiling = Tiling::of(problem.output);
  simt::launch("slice_segments", where,
               {problem.output.extent(0) * tiling.tiles_per_item(), Tiling::threads},
               CopySegments{problem, tiling});
}

}  // namespace fasttts::detail
