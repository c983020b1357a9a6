// How a pass over [B,C,T] is cut into tiles, and the scratch memory that each tile has.
#pragma once

#include <cstdint>

#include "core/loops/plan.hpp"

namespace fasttts::detail::tiles {

/// The lines that `tile.average` needs for its partial sums.
inline constexpr int average_parts = 16;

/// The scratch memory holds lines, each with a float for every frame of the tile and its halo, and
/// values, each with a float for every channel of the tile.
struct Needs {
  int channels = 1;  ///< In a tile. It gets fewer if `may_split_channels` and they do not fit.
  bool may_split_channels = false;
  int max_width = 1;  ///< The most frames in a tile
  int halo = 0;       ///< The frames on each side of a tile that its lines also hold
  int lines_per_channel = 0;
  int other_lines = 0;
  int values = 0;
};

struct Tiling {
  int items;
  int channels;
  int length;
  int tile_channels;
  int width;
  int halo;
  int pitch;  ///< From one line to the next
  int lines;
  int values;
  int groups;  ///< Of channels
  int runs;    ///< Of frames

  constexpr int count() const { return items * runs * groups; }
  constexpr std::int64_t scratch_floats() const {
    return std::int64_t{lines} * pitch + std::int64_t{values} * tile_channels;
  }
};

/// `capacity` is the most floats of scratch memory. The width and the halo are multiples of `step`.
inline Tiling tiling_of(const Check& check, const Shape<3>& shape, const Needs& needs, int capacity,
                        int step) {
  for (const std::int64_t extent : shape) check.range("an extent", extent, 0, loops::max_size);
  const auto length = static_cast<int>(shape[2]);
  const auto with = [&](int tile_channels, int max_width) {
    const int runs = std::max(ceil_div(length, max_width), 1);
    const int width = round_up(std::max(ceil_div(length, runs), 1), step);
    const int halo = round_up(needs.halo, step);
    return Tiling{static_cast<int>(shape[0]),
                  static_cast<int>(shape[1]),
                  length,
                  tile_channels,
                  width,
                  halo,
                  width + 2 * halo,
                  needs.lines_per_channel * tile_channels + needs.other_lines,
                  needs.values,
                  ceil_div(static_cast<int>(shape[1]), tile_channels),
                  ceil_div(length, width)};
  };
  int max_width = needs.max_width;
  Tiling tiling = with(std::max(needs.channels, 1), max_width);
  while (tiling.scratch_floats() > capacity) {
    if (needs.may_split_channels && tiling.tile_channels > 1) {
      tiling = with(tiling.tile_channels / 2, max_width);
    } else {
      max_width = tiling.width - step;
      check.that(max_width > 0, "one frame of ", Printed<3>{shape}, " does not fit in a tile");
      tiling = with(tiling.tile_channels, max_width);
    }
  }
  check.that(shape[0] * tiling.runs <= loops::max_size / std::max(tiling.groups, 1), "the shape ",
             Printed<3>{shape}, " is too large: it has more than ", loops::max_size, " tiles");
  return tiling;
}

/// Where one tile lies.
struct Place {
  int term;  ///< Its place among the tiles that have these channels
  int item;
  int first_channel;
  int channels;
  int start;  ///< Its first frame
  int width;

  constexpr Place(const Tiling& tiling, int index)
      : term(loops::quotient(index, tiling.groups)),
        item(loops::quotient(term, tiling.runs)),
        first_channel((index - term * tiling.groups) * tiling.tile_channels),
        channels(least(tiling.tile_channels, tiling.channels - first_channel)),
        start((term - item * tiling.runs) * tiling.width),
        width(least(tiling.width, tiling.length - start)) {}

 private:
  static constexpr int least(int a, int b) { return a < b ? a : b; }
};

}  // namespace fasttts::detail::tiles
