// The steps of a sum across lanes, for teams whose size is known only at run time. They pair the
// lanes as `warp_sum` does, and the whole warp must call them.
#pragma once

#include "simt/simt.cuh"

namespace fasttts::detail::loops {

FASTTTS_DEVICE float of_lane(float value, int distance) {
  return simt::shuffle(value, simt::thread_index() ^ distance);
}

/// At most `steps`, whose distance halves until it is zero.
template <int steps>
FASTTTS_DEVICE float add_lanes(float sum, int distance) {
  FASTTTS_UNROLL
  for (int step = 0; step < steps; ++step, distance /= 2) {
    const float other = of_lane(sum, distance);
    if (distance > 0) sum += other;
  }
  return sum;
}

/// The four totals of a team of 8 to 32 lanes. Its quarter k gets the total of `sums[k]`. In each
/// of the first two steps a lane hands half of its sums over, which saves most of the shuffles.
FASTTTS_DEVICE float add_lanes_by_quarter(const float (&sums)[4], int lanes) {
  const auto halve = [](float low, float high, int distance) {
    const bool keeps_high = (simt::thread_index() & distance) != 0;
    return (keeps_high ? high : low) + of_lane(keeps_high ? low : high, distance);
  };
  const float even = halve(sums[0], sums[2], lanes / 2);
  const float odd = halve(sums[1], sums[3], lanes / 2);
  return add_lanes<3>(halve(even, odd, lanes / 4), lanes / 8);
}

}  // namespace fasttts::detail::loops
