#pragma once

#include "simt/simt.cuh"

namespace fasttts::detail {

/// Which lanes a butterfly pairs first. The order decides how a floating-point sum is rounded.
enum class Butterfly { farthest_first, nearest_first };

/// Combines one value from each lane, in a fixed order, within each aligned group of `lanes` lanes.
/// Every lane gets its group's result if `combine` is commutative. The whole warp must call it.
template <int lanes = simt::warp_size, Butterfly order = Butterfly::farthest_first, class T,
          class Combine>
FASTTTS_DEVICE T warp_reduce(T value, Combine combine) {
  static_assert(is_power_of_two(lanes) && lanes <= simt::warp_size);
  FASTTTS_UNROLL
  for (int step = 1; step < lanes; step *= 2) {
    const int distance = order == Butterfly::nearest_first ? step : lanes / 2 / step;
    value = combine(value, simt::shuffle(value, simt::lane_index() ^ distance));
  }
  return value;
}

FASTTTS_DEVICE float warp_sum(float value) {
  return warp_reduce(value, [](float a, float b) { return a + b; });
}

}  // namespace fasttts::detail
