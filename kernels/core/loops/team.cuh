#pragma once

#include "core/loops/butterfly.cuh"
#include "core/loops/quad.cuh"

namespace fasttts::detail::loops {

/// The threads of one segment. They are neighboring lanes, or if the lanes take rows, the same lane
/// of each of the block's warps.
///
/// Each member has four sums, and the elements of a segment are dealt to those in a cycle. A row's
/// alignment rotates that cycle. Each step of a total adds sums that are half of the remaining
/// cycle apart, so neither a rotation nor the way in which the threads hold the cycle changes a
/// bit.
class Team {
 public:
  static constexpr int block_bits = 8;
  static constexpr int block_size = 1 << block_bits;
  static constexpr int warps = block_size / simt::warp_size;
  static constexpr int shared_bytes = block_size * sizeof(float);

  /// A short row has a small team, so that each thread has several steps to show for its setup.
  explicit constexpr Team(const Partition& partition)
      : size_bits_(partition.lanes_take_rows || partition.length <= 176 ? 3
                   : partition.length <= 368                            ? 4
                                                                        : 5) {}

  constexpr int size() const { return 1 << size_bits_; }
  constexpr int teams_per_block() const { return 1 << (block_bits - size_bits_); }

  /// These two are for a team of neighboring lanes.
  FASTTTS_DEVICE int index_in_block() const { return simt::thread_index() >> size_bits_; }
  FASTTTS_DEVICE int member() const { return simt::thread_index() & (size() - 1); }

  /// For members whose four sums are neighbors in the cycle. The whole warp must call it.
  FASTTTS_DEVICE float total_of_quads(const Quad& sums) const {
    return add_lanes<2>(add_lanes_by_quarter(sums.values, size()), size() / 2);
  }

  /// For members whose four sums are a team apart in the cycle. The whole warp must call it.
  FASTTTS_DEVICE float total_of_strided(const Quad& sums) const {
    return add_lanes<5>((sums[0] + sums[2]) + (sums[1] + sums[3]), size() / 2);
  }

  /// For a team that spans the warps. The whole block must call it.
  static FASTTTS_DEVICE float total_of_warps(const Quad& sums) {
    auto* shared = reinterpret_cast<float*>(simt::shared_memory());
    simt::store(shared + simt::thread_index(), (sums[0] + sums[2]) + (sums[1] + sums[3]));
    simt::sync_block();
    float sum = 0;
    FASTTTS_UNROLL
    for (int warp = 0; warp < warps; ++warp)
      sum += simt::load(shared + warp * simt::warp_size + simt::lane_index());
    simt::sync_block();
    return sum;
  }

 private:
  int size_bits_;
};

}  // namespace fasttts::detail::loops
