// A loop for formulas that mix the channels of one frame, which the shared loops cannot do. Include
// it in place of core/loops/loops.hpp.
//
// It copies a group of channels, for a tile of frames, into numbered slots of floats. It calls the
// functor with each `frame`, and then copies slots to the outputs.
//
//     frame[slot], frame.set(slot, value)   Read and write a `Frame::Number`, which is a `Real`.
//     frame.group                           Which group of channels the slots hold.
//     frame.constants                       The matrix, if the functor `has_matrix`. In the first
//                                           group, also what `prepare(constants)` put after it.
//
// On a CPU a frame may lie beyond the tensor. All its inputs are then zero, the mask included.
#pragma once

#ifdef FASTTTS_LOOPS_ON_CUDA
#include "layers/frame_tiles.cuh"
#else
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/frame_tiles-inl.hpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "layers/frame_tiles-inl.hpp"
#endif

#include "core/loops/loops.hpp"

namespace fasttts::detail::loops {

#ifndef FASTTTS_LOOPS_ON_CUDA
template <class Functor>
void run_tiles(const char* /*operation*/, Cpu where, const Functor& functor, const TileJob& job) {
  const std::int64_t blocks = std::int64_t{job.items} * job.item_blocks;
  with_target([&](auto target) {
    parallel_for(worker_count(where, blocks), blocks, [&](std::int64_t block, int /*worker*/) {
      run_block(target, functor, job, static_cast<int>(block / job.item_blocks),
                static_cast<int>(block % job.item_blocks));
    });
  });
}
#endif

/// `value * mask`, in which a zero hides a NaN.
template <class Real>
FASTTTS_FORMULA Real masked(const Real& value, const Real& mask) {
  return select(mask == 0, 0, value * mask);
}

/// Builds a `TileJob`. Slot 0 holds the mask.
template <class Place>
class TilePass {
 public:
  using Input = RealInput<3, SpaceOf<Place>>;
  using Output = RealOutput<3, SpaceOf<Place>>;

  /// `shape` is [items,groups,frames].
  TilePass(const char* operation, const Shape<3>& shape, int slots, const Input& mask)
      : operation_(operation), check_(operation) {
    for (const std::int64_t extent : shape) check_.range("an extent", extent, 0, max_size);
    if (mask.data() != nullptr) check_.input("mask", mask, {shape[0], 1, shape[2]});
    job_.items = static_cast<int>(shape[0]);
    job_.groups = static_cast<int>(shape[1]);
    job_.length = static_cast<int>(shape[2]);
    job_.slots = slots;
    // A wide tile is used only if it fits the 48 KiB of shared memory that a kernel gets unasked.
    const int widest = slots <= 46 ? max_tile_width : max_tile_width / 2;
    check_.range("the number of slots", slots, 1, tile_capacity / widest);
    const int scale = std::is_same_v<Place, Cpu> ? cpu_tile_scale : 1;
    job_.row_tiles = ceil_div(job_.length, scale * widest);
    job_.width = job_.length == 0 ? 1 : ceil_div(job_.length, job_.row_tiles);
    check_.that(shape[0] * shape[1] <= max_size / std::max(job_.row_tiles, 1), "the tensors have ",
                "more than ", max_size, " tiles of frames");
    cut(0);
    read({operand(mask), 0, 1, 0, 1, 1});
  }

  template <class AnyTensor>
  Operand operand(const AnyTensor& view) const {
    for (const std::int64_t extent : view.shape()) check_.range("an extent", extent, 0, max_size);
    return operand_of(check_, view, view.shape());
  }

  /// Each group has `rows` of the view's channels. If it `is_reversed`, they count from its end.
  template <class AnyTensor>
  Band band(const AnyTensor& view, int slot, int rows, std::int64_t channels,
            bool is_reversed = false) const {
    Band band{operand(view), slot, rows, rows, static_cast<int>(channels)};
    if (is_reversed && band.operand.data != nullptr) {
      band.operand.data = band.operand.address(0, band.channels - 1, 0);
      band.operand.row_stride = -band.operand.row_stride;
    }
    return band;
  }

  void read(const Band& band) { job_.inputs[job_.inputs_count++] = band; }

  void write(const Band& band) {
    if (band.operand.data != nullptr) job_.outputs[job_.outputs_count++] = band;
  }

  void read_matrix(const Input& matrix) {
    job_.matrix = operand(matrix);
    job_.order = static_cast<int>(matrix.extent(1));
  }

  /// Sums a slot into `total`, which is [items,1,1]. Only the first `groups` add to the slot.
  void sum_each_item(int slot, const Output& total, int groups) {
    job_.first_sum = slot;
    job_.sums_count = 1;
    job_.sums = total_ = operand(total);
    cut(std::min(groups, job_.groups) * job_.row_tiles);
    if (job_.summing_blocks > 1) partials_ = {job_.items, 1, job_.summing_blocks};
  }

  /// Sums slots over all items into `total`, which is [m,n,1] and has an element for each slot.
  void sum_all(int first_slot, const Output& total) {
    job_.first_sum = first_slot;
    job_.sums_count = static_cast<int>(total.extent(0) * total.extent(1));
    total_ = operand(total);
    job_.summing_blocks = job_.item_blocks;
    partials_ = {total.extent(0), total.extent(1), std::int64_t{job_.items} * job_.item_blocks};
  }

  std::int64_t workspace_bytes() const {
    Carver measure;
    measure.take<float>(partial_count());
    return measure.bytes();
  }

  template <class Functor>
  void run(Place where, const Functor& functor, Workspace<SpaceOf<Place>> workspace = {}) {
    check_.workspace(workspace, workspace_bytes());
    const auto rows = static_cast<int>(partials_[1]);
    const auto terms = static_cast<int>(partials_[2]);
    auto* partial =
        reinterpret_cast<std::byte*>(Carver(workspace.data()).take<float>(partial_count()));
    constexpr int bytes = sizeof(float);
    if (rows > 0) job_.sums = {partial, job_.summing_blocks * bytes, terms * bytes, bytes};
    if (job_.items > 0) run_tiles(operation_, where, functor, job_);
    if (partials_[0] == 0) return;
    JobList<SumJob> sums;
    sums.jobs[sums.count++] = {
        {Operand{partial, rows * terms * bytes, terms * bytes, bytes}},
        {total_},
        {static_cast<int>(partials_[0]), rows, terms, 1, std::max(terms, 1), false}};
    run_sums(operation_, where, sums);
  }

 private:
  /// If few tiles of an item have terms for its sum, one block takes them all and saves a launch.
  void cut(int summed_tiles) {
    job_.block_tiles = summed_tiles <= 8 ? std::max(summed_tiles, 1) : 1;
    job_.item_blocks = std::max(ceil_div(job_.groups * job_.row_tiles, job_.block_tiles), 1);
    job_.summing_blocks = std::max(ceil_div(summed_tiles, job_.block_tiles), 1);
  }

  std::int64_t partial_count() const {
    const std::int64_t count = partials_[0] * partials_[1] * partials_[2];
    check_.range("the number of partial sums", count, 0, max_size);
    return count;
  }

  const char* operation_;
  Check check_;
  TileJob job_;
  Operand total_;
  Shape<3> partials_{};  ///< The shape of the sums in the workspace, if a second launch adds them.
};

}  // namespace fasttts::detail::loops
