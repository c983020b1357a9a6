// What the launches of the backward pass hand on to each other.
#pragma once

#include "attention/location/tile.cuh"
#include "fasttts/core/detail/carver.hpp"

namespace fasttts::detail::location {

struct Shares {
  DeviceView<float, 2> of_weights;  ///< [B,T]: the upstream gradient, and the context's part
  DeviceView<float, 2> of_query;    ///< [tiles,A]

  /// [tiles,H,tile + K - 1]. A tile's share starts K / 2 tokens before the tile.
  DeviceView<float, 3> of_history;

  /// A row for each block of `DifferentiateTiles`: v [A], the projection [A,C], the filters
  /// [C,H,K].
  DeviceView<float, 2> of_parameters;
  int projection_offset;
  int filters_offset;

  /// No more blocks than can run at once, so that the rows of the parameters stay few.
  Shares(Carver& carver, const Job& job, const DeviceLimits& limits)
      : projection_offset(job.channels), filters_offset(job.channels * (1 + job.features)) {
    const std::int64_t blocks = simt::min(job.tiles(), 2 * limits.multiprocessors);
    const int reach = job.layout.tokens() + job.width - 1;
    of_weights = take_array<float, 2, Device>(carver, {job.batch, job.tokens});
    of_query = take_array<float, 2, Device>(carver, {job.tiles(), job.channels});
    of_history = take_array<float, 3, Device>(carver, {job.tiles(), job.histories, reach});
    of_parameters = take_array<float, 2, Device>(
        carver, {blocks, filters_offset + job.features * job.histories * job.width});
  }

  constexpr int parameters() const { return static_cast<int>(of_parameters.extent(1)); }
};

}  // namespace fasttts::detail::location
