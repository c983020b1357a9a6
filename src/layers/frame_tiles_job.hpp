// The form in which a pass over tiles of frames reaches a CPU thread or a kernel.
#pragma once

#include "core/loops/job.hpp"

namespace fasttts::detail::loops {

/// A tile holds at most this many floats, which fit the shared memory of every supported GPU.
inline constexpr int tile_capacity = 104 * 128;
inline constexpr int max_tile_width = 256;

/// A CPU's tiles are this many times wider, since it prefetches only along long runs of memory.
inline constexpr int cpu_tile_scale = 4;

/// Room for a matrix of 8 by 8, two more like it and a number.
inline constexpr int max_tile_constants = 3 * 64 + 1;

/// Some channels of a tensor [B,C,T], and the slots of a tile that hold them.
struct Band {
  Operand operand;
  int slot = 0;  ///< The first of them.
  int rows = 1;  ///< The channels of one group.
  int step =
      0;  ///< From one group's first channel to the next's. It is 0 if all groups share them.
  int channels = 1;
  float otherwise = 0;  ///< What an absent input holds.

  constexpr int rows_in(int group) const {
    return channels - group * step < rows ? channels - group * step : rows;
  }
};

/// Neighboring frames of one group of channels.
struct Tile {
  int item;
  int group;
  int start;
  int length;

  constexpr std::byte* address(const Band& band, int row, int frame) const {
    return band.operand.address(item, group * band.step + row, start + frame);
  }
};

struct TileJob {
  Band inputs[7];
  Band outputs[4];
  int inputs_count = 0;
  int outputs_count = 0;
  int slots = 0;

  /// [1,order,order]. It becomes the first constants.
  Operand matrix;
  int order = 0;

  /// These slots start as zeros. At a block's end, each is added up over its frames and stored in
  /// `sums`, which is [items,sums_count,summing_blocks].
  int first_sum = 0;
  int sums_count = 0;
  Operand sums;

  int items = 0;
  int groups = 0;
  int length = 0;
  int width = 0;           ///< The frames of a tile.
  int row_tiles = 0;       ///< The tiles of one group.
  int block_tiles = 0;     ///< The tiles that one block takes, one after another.
  int item_blocks = 0;     ///< The blocks of one item.
  int summing_blocks = 0;  ///< The first blocks of each item, which alone have terms for the sums.

  constexpr int end_of(int block) const {
    const int end = (block + 1) * block_tiles;
    return end < groups * row_tiles ? end : groups * row_tiles;
  }

  constexpr Tile tile(int item, int index) const {
    const int group = quotient(index, row_tiles);
    const int start = (index - group * row_tiles) * width;
    return {item, group, start, length - start < width ? length - start : width};
  }
};

}  // namespace fasttts::detail::loops
