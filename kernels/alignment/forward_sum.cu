#include "alignment/forward_sum.cuh"
#include "fasttts/core/detail/carver.hpp"
#include "simt/launch.cuh"

namespace fasttts::detail {
namespace {

constexpr const char* operation = "forward_sum_loss";

struct ForwardSumMemory {
  DeviceView<float, 2> normalizers;
  DeviceView<Shares, 3> shares;
  DeviceView<ExtendedFloat, 2> boundaries;

  ForwardSumMemory(Carver& carver, const Shape<3>& shape) {
    const std::int64_t batch = shape[0];
    const std::int64_t rows = shape[1] + 1;
    const std::int64_t pitch = round_up(shape[2] + 1, 4);  // Whole sectors
    normalizers = {carver.take<float>(batch * rows), {batch, rows}};
    shares = {carver.take<Shares>(batch * rows * pitch), {batch, rows, pitch}};
    boundaries = {carver.take<ExtendedFloat>(batch * rows), {batch, rows}};
  }
};

template <class Score>
void launch_sweeps(Cuda where, const ForwardSumProblem<Device>& problem,
                   DeviceView<const Score, 3> scores, const ForwardSumMemory& memory) {
  using Kernel = ForwardSumSweeps<Score>;
  // The strips have equal widths, since a frame takes as long in a narrow strip as in a wide one.
  const int columns = problem.ragged.tokens() + 1;
  const int threads =
      round_up(ceil_div(columns, ceil_div(columns, Kernel::max_threads)), simt::warp_size);
  simt::SharedLayout shared;
  const Kernel kernel{problem,
                      scores,
                      memory.normalizers,
                      memory.shares,
                      memory.boundaries,
                      shared.take<ExtendedFloat>(2 * (threads + 1)),
                      shared.take<ExtendedFloat>(1),
                      shared.take<double>(simt::warp_size)};
  simt::launch(operation, where, {problem.ragged.batch(), threads, shared.bytes()}, kernel);
}

}  // namespace

std::int64_t forward_sum_scratch_bytes(Cuda /*where*/, const Shape<3>& shape) {
  Carver measure;
  [[maybe_unused]] const ForwardSumMemory dry_run(measure, shape);
  return measure.bytes();
}

void forward_sum(Cuda where, const ForwardSumProblem<Device>& problem, std::byte* workspace) {
  const NvtxRange range("fasttts::forward_sum_loss");
  Carver carver(workspace);
  const ForwardSumMemory memory(carver, problem.ragged.shape);
  const auto transposed = problem.scores.transposed(1, 2);
  const ColumnTiling tiling(problem.ragged.frames(), rows_are_adjacent(transposed));
  simt::launch(operation, where,
               {problem.ragged.batch() * tiling.tiles_per_item, ColumnTiling::threads,
                ColumnTiling::shared_bytes},
               SoftmaxSums{problem.ragged, transposed, problem.has_blank, problem.blank_score,
                           tiling, memory.normalizers});
  problem.scores.visit([&](auto scores) { launch_sweeps(where, problem, scores, memory); });
}

}  // namespace fasttts::detail
