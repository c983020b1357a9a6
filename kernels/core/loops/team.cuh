#pragma once

#include "core/loops/quad.cuh"
#include "core/warp_reduce.cuh"

namespace fasttts::detail::loops {

/// The threads of one segment. They are neighboring lanes, or if the lanes take rows, the same lane
/// of each of the block's warps.
class Team {
 public:
  static constexpr int block_size = 256;
  static constexpr int warps = block_size / simt::warp_size;
  static constexpr int shared_bytes = block_size * sizeof(float);

  explicit constexpr Team(const Partition& partition)
      : spans_warps_(partition.lanes_take_rows),
        is_small_(partition.lanes_take_rows || partition.length <= 64) {}

  constexpr int size() const { return is_small_ ? warps : simt::warp_size; }
  constexpr int teams_per_block() const { return is_small_ ? simt::warp_size : warps; }

  FASTTTS_DEVICE int index_in_block() const {
    const unsigned thread = simt::thread_index();
    return spans_warps_ ? simt::lane_index()
           : is_small_  ? thread / warps
                        : thread / simt::warp_size;
  }

  FASTTTS_DEVICE int member() const {
    const unsigned thread = simt::thread_index();
    return spans_warps_ ? thread / simt::warp_size : thread & (size() - 1);
  }

  /// Adds the team's sums, and gives every member the total. The whole block must call it.
  ///
  /// A row's alignment rotates its elements among the lanes and their slots. Each step here adds
  /// sums that are half of the remaining cycle apart, so a rotation changes no bit of the total.
  FASTTTS_DEVICE float total(Quad sums) const {
    const auto add = [](float a, float b) { return a + b; };
    if (!spans_warps_) {
      FASTTTS_UNROLL
      for (int slot = 0; slot < quad_size; ++slot)
        sums[slot] = is_small_ ? warp_reduce<warps>(sums[slot], add) : warp_sum(sums[slot]);
    }
    float sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    if (spans_warps_) {
      auto* shared = reinterpret_cast<float*>(simt::shared_memory());
      simt::store(shared + simt::thread_index(), sum);
      simt::sync_block();
      sum = 0;
      FASTTTS_UNROLL
      for (int warp = 0; warp < warps; ++warp)
        sum += simt::load(shared + warp * simt::warp_size + simt::lane_index());
      simt::sync_block();
    }
    return sum;
  }

 private:
  bool spans_warps_;
  bool is_small_;
};

}  // namespace fasttts::detail::loops
