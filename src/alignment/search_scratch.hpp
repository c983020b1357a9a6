// The types that the CPU search shares between its SIMD targets.
#pragma once

#include <cstdint>
#include <variant>

#include "core/scratch.hpp"
#include "fasttts/core/half.hpp"
#include "fasttts/core/view.hpp"

namespace fasttts::detail {

inline constexpr int tile_frames = 32;

using ItemScores =
    std::variant<HostView<const float, 2>, HostView<const Float16, 2>, HostView<const BFloat16, 2>>;

struct ItemPath {
  HostView<std::int32_t, 1> durations;
  HostView<std::int32_t, 1> frame_tokens;
};

struct SearchScratch {
  float* totals;                        ///< [T]: the current row of Q
  HostView<float, 2> tile;              ///< [tile_frames, T]: transposed scores
  HostView<std::uint8_t, 2> decisions;  ///< [F, T/8]: whether a cell's best path moved into it

  SearchScratch(Carver& carver, const Shape<3>& shape) {
    const std::int64_t frames = shape[1];
    const std::int64_t tokens = round_up(shape[2], max_lanes);
    // An odd number of cache lines, so that the rows of a column do not share a cache set.
    const std::int64_t pitch = tokens | max_lanes;
    totals = carver.take<float>(tokens);
    tile = {carver.take<float>(tile_frames * pitch), {tile_frames, pitch}};
    decisions = {carver.take<std::uint8_t>(frames * tokens / 8), {frames, tokens / 8}};
  }
};

}  // namespace fasttts::detail
