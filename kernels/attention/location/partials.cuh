// The partial sums that the launches of the backward pass hand on to each other.
#pragma once

#include "attention/location/tile.cuh"
#include "fasttts/core/detail/carver.hpp"

namespace fasttts::detail::location {

struct Partials {
  DeviceView<float, 2> grad_weights;  ///< [B,T]: the upstream gradient, and the context's part
  DeviceView<float, 2> grad_query;    ///< [tiles,A], with A padded as below

  /// [tiles,H,tile + K - 1]. A tile's partial sum starts K / 2 tokens before the tile.
  DeviceView<float, 3> grad_history;

  /// A row for each block of `EnergiesBackward`: v [A], the projection [A,C], the filters
  /// [C,H,K]. A, C and K are padded to multiples of four.
  DeviceView<float, 2> grad_parameters;
  int projection_offset;
  int filters_offset;

  /// There are no more blocks than can run at once, so that the rows of the parameters stay few.
  Partials(Carver& carver, const Job& job, const DeviceLimits& limits)
      : projection_offset(round_up(job.channels, 4)),
        filters_offset(projection_offset * (1 + job.layout.depth)) {
    const std::int64_t blocks = simt::min(job.tiles(), 2 * limits.multiprocessors);
    const int reach = job.layout.tokens() + job.width - 1;
    grad_weights = take_array<float, 2, Device>(carver, {job.batch, job.tokens});
    grad_query = take_array<float, 2, Device>(carver, {job.tiles(), projection_offset});
    grad_history = take_array<float, 3, Device>(carver, {job.tiles(), job.histories, reach});
    grad_parameters = take_array<float, 2, Device>(
        carver, {blocks, filters_offset + job.layout.depth * job.layout.taps});
  }

  constexpr int parameters() const { return static_cast<int>(grad_parameters.extent(1)); }
};

}  // namespace fasttts::detail::location
