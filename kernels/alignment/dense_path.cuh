// The dense path, one warp for each square of 32 frames by 32 tokens.
#pragma once

#include <cstdint>

#include "fasttts/core/view.hpp"
#include "simt/simt.cuh"

namespace fasttts::detail {

template <class T>
struct DensePath {
  static constexpr int warps = 8;
  static constexpr int max_threads = warps * simt::warp_size;
  static constexpr int min_blocks = 4;
  static constexpr int side = simt::warp_size;

  DeviceView<const std::int32_t, 2> frame_tokens;
  DeviceView<T, 3> path;
  bool frames_are_contiguous;

  constexpr std::int64_t squares_along(int axis) const { return ceil_div(path.extent(axis), side); }
  constexpr std::int64_t squares() const {
    return path.extent(0) * squares_along(1) * squares_along(2);
  }

  FASTTTS_DEVICE void operator()() const {
    // Neighbouring warps write neighbouring memory.
    const std::int64_t inner_count = squares_along(frames_are_contiguous ? 1 : 2);
    const std::int64_t outer_count = squares_along(frames_are_contiguous ? 2 : 1);
    const std::int64_t stride = std::int64_t{simt::grid_size()} * warps;
    for (std::int64_t square = std::int64_t{simt::block_index()} * warps + simt::warp_index();
         square < squares(); square += stride) {
      const std::int64_t row = square / inner_count;
      write_square(row / outer_count, static_cast<int>(row % outer_count) * side,
                   static_cast<int>(square % inner_count) * side + simt::lane_index());
    }
  }

  /// Writes `side` lines, from `outer`, at this lane's place `inner` on the contiguous axis.
  FASTTTS_DEVICE void write_square(std::int64_t item, int outer, int inner) const {
    const auto lines = frames_are_contiguous ? path[item].transposed(0, 1) : path[item];
    const int frame = frames_are_contiguous ? inner : outer + simt::lane_index();
    const int token = frame < path.extent(1) ? simt::load(frame_tokens.address(item, frame)) : -1;
    const int count = simt::min(side, static_cast<int>(lines.extent(0)) - outer);
    const bool inside = inner < lines.extent(1);
    const T zero = simt::from_float<T>(0);
    const T one = simt::from_float<T>(1);
    T* cell = lines.address(outer, inner);
    for (int line = 0; line < count; ++line, cell = simt::advanced(cell, lines.stride(0))) {
      const bool hot =
          frames_are_contiguous ? token == outer + line : simt::shuffle(token, line) == inner;
      if (inside) simt::store(cell, hot ? one : zero);
    }
  }
};

}  // namespace fasttts::detail
