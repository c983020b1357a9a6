#pragma once

#include "core/warp_reduce.cuh"
#include "simt/simt.cuh"

namespace fasttts::detail {

inline constexpr int block_reduce_bytes = simt::warp_size * sizeof(float);

/// Combines one value from each thread, in a fixed order, and gives every thread the result. It
/// uses the start of shared memory.
template <class Combine>
FASTTTS_DEVICE float block_reduce(float value, Combine combine) {
  auto* warps = reinterpret_cast<float*>(simt::shared_memory());
  value = warp_reduce(value, combine);
  if (simt::lane_index() == 0) simt::store(warps + simt::thread_index() / simt::warp_size, value);
  simt::sync_block();
  value = simt::load(warps);
  for (int warp = 1; warp < simt::block_size() / simt::warp_size; ++warp)
    value = combine(value, simt::load(warps + warp));
  simt::sync_block();
  return value;
}

FASTTTS_DEVICE float block_sum(float value) {
  return block_reduce(value, [](float a, float b) { return a + b; });
}

}  // namespace fasttts::detail
