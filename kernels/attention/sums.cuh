// A warp's 16 rows of floats, in registers, laid out as a tensor core leaves them.
#pragma once

#include "core/warp_reduce.cuh"
#include "simt/simt.cuh"

namespace fasttts::detail::attention {

/// A block owns 64 tokens, and each of its warps 16 of them.
inline constexpr int warp_rows = 16;
inline constexpr int block_warps = 4;
inline constexpr int block_rows = block_warps * warp_rows;
inline constexpr int block_threads = block_warps * simt::warp_size;

/// Four lanes in a line are a quad. They share two rows, 8 apart.
FASTTTS_DEVICE int quad_index() { return simt::lane_index() / 4; }
FASTTTS_DEVICE int quad_lane() { return simt::lane_index() % 4; }

/// One of a lane's values.
struct Cell {
  int index;

  constexpr int half() const { return index / 2 % 2; }  ///< Which of the lane's two rows
  constexpr Cell next() const { return {index + 1}; }
  FASTTTS_DEVICE int row() const { return quad_index() + down(); }
  FASTTTS_DEVICE int column() const { return 2 * quad_lane() + across(); }

  /// Offsets from the lane's first cell. A main loop adds these constants to one value that it
  /// computes for that cell. Given `row` and `column`, the compiler would keep a register for each
  /// of the others.
  constexpr int down() const { return 8 * half(); }
  constexpr int across() const { return index / 4 * 8 + index % 2; }
  constexpr int skew() const { return across() - down(); }
};

/// For a lane's first cell, the index of its column's token minus that of its row's token.
FASTTTS_DEVICE int first_distance(int first_own, int first_other) {
  return first_other + Cell{0}.column() - (first_own + Cell{0}.row());
}

template <int columns>
struct Sums {
  static constexpr int size = columns / 2;

  float octets[columns / 8][4];  ///< For each 8 columns

  constexpr float& operator[](Cell cell) { return octets[cell.index / 4][cell.index % 4]; }
  constexpr float operator[](Cell cell) const { return octets[cell.index / 4][cell.index % 4]; }

  /// Calls `use(cell)`, unrolled, so that the values stay in registers.
  template <class Use>
  static FASTTTS_DEVICE void each(Use use) {
    FASTTTS_UNROLL
    for (int index = 0; index < size; ++index) use(Cell{index});
  }

  /// The same, for the first of each two neighbours in a row.
  template <class Use>
  static FASTTTS_DEVICE void each_pair(Use use) {
    FASTTTS_UNROLL
    for (int index = 0; index < size; index += 2) use(Cell{index});
  }

  FASTTTS_DEVICE simt::Pack<float, 2> pair(Cell cell) const {
    return {{(*this)[cell], (*this)[cell.next()]}};
  }

  FASTTTS_DEVICE void scale(float factor) {
    each([&](Cell cell) { (*this)[cell] *= factor; });
  }
};

FASTTTS_DEVICE float quad_sum(float value) {
  return warp_reduce<4, Butterfly::nearest_first>(value, [](float a, float b) { return a + b; });
}

FASTTTS_DEVICE float quad_max(float value) {
  return warp_reduce<4, Butterfly::nearest_first>(value,
                                                  [](float a, float b) { return fmaxf(a, b); });
}

}  // namespace fasttts::detail::attention
