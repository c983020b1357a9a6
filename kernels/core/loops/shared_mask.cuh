// A block's rows usually have the same mask, which is seldom aligned as any of them is. So the
// block reads it once, into shared memory.
#pragma once

#include "core/loops/team.cuh"

namespace fasttts::detail::loops {

class SharedMask {
  static constexpr int capacity = 1024;

  /// A quad's elements go to four arrays, 8 banks apart, so that neighboring lanes use other banks.
  static constexpr int pitch = capacity / quad_size + 8;

 public:
  static constexpr int shared_bytes = quad_size * pitch * sizeof(float);

  /// Returns whether the `count` tasks from `first` on have one mask, which is then ready to read.
  /// The whole block must call it. It does nothing where a team's sums use the shared memory.
  static FASTTTS_DEVICE bool fill(const Operand& mask, const Partition& partition, int first,
                                  int count) {
    if (mask.stride == 0 || mask.row_stride != 0 || partition.lanes_take_rows) return false;
    const Segment segment = partition.segment(first);
    if (segment.row + count > partition.rows || segment.length > capacity) return false;
    FASTTTS_ROLLED
    for (int i = simt::thread_index(); i < segment.length; i += Team::block_size) {
      mask.visit(mask.address(segment.item, 0, segment.start + i), [&](const auto* from) {
        simt::store(place_of(i), simt::to_float(simt::load(from)));
      });
    }
    simt::sync_block();
    return true;
  }

  static FASTTTS_DEVICE void read(Span span, Quad& quad) {
    FASTTTS_UNROLL
    for (int slot = 0; slot < quad_size; ++slot)
      quad[slot] = simt::load_if(span.has(slot), place_of(span.first + slot), 0);
  }

 private:
  /// An index just before the segment, which is never read, wraps around to stay in the array.
  static FASTTTS_DEVICE float* place_of(unsigned index) {
    return reinterpret_cast<float*>(simt::shared_memory()) +
           (index % quad_size * pitch + index % capacity / quad_size);
  }
};

}  // namespace fasttts::detail::loops
