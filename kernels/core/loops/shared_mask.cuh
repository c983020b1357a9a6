// A block's rows have the same mask, which is seldom aligned as any of them is. So the
// block reads it once, into shared memory. That has a copy at each of the four alignments, and any
// quad is then one load.
#pragma once

#include "core/loops/team.cuh"

namespace fasttts::detail::loops {

class SharedMask {
  static constexpr int capacity = 1024;
  static constexpr int pitch = capacity + quad_size;

 public:
  static constexpr int shared_bytes = quad_size * pitch * sizeof(float);

  /// A mask that is the same along each row needs no shared memory.
  static constexpr bool suits(const Operand& mask, const Partition& partition) {
    return mask.stride == 0 || (mask.row_stride == 0 && partition.segment_length <= capacity);
  }

  /// The whole block must call it, with one segment.
  static FASTTTS_DEVICE void fill(const Operand& mask, const Segment& segment) {
    const Slots own{simt::thread_index(), Team::block_size, segment.length};
    float values[capacity / Team::block_size];
    load_each(mask.element, own.in(address_in(mask, segment.item, 0, segment.start), mask.stride),
              values);
    FASTTTS_UNROLL
    for (int i = 0; i < capacity / Team::block_size; ++i) {
      FASTTTS_UNROLL
      for (int copy = 0; copy < quad_size; ++copy)
        simt::store(place_of(copy, own.index(i)), values[i]);
    }
    simt::sync_block();
  }

  /// Outside the segment the values may be anything.
  static FASTTTS_DEVICE Quad read(Quads quads, int quad) {
    const int copy = -quads.first & (quad_size - 1);
    const int start = quads.touches(quad) ? quads.start(quad) : -copy;
    return simt::load(simt::as_pack<quad_size>(place_of(copy, start)));
  }

 private:
  static FASTTTS_DEVICE float* place_of(int copy, int index) {
    return reinterpret_cast<float*>(simt::shared_memory()) + (copy * (pitch + 1) + index);
  }
};

}  // namespace fasttts::detail::loops
