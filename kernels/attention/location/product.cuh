// Small float32 products in shared memory. A warp finds four rows of the result, with a column in
// each lane. The left factor is broadcast, 16 bytes at a time, so its pitch is a multiple of four.
// A right factor that is read both ways round has an odd pitch, and so no bank conflicts.
#pragma once

#include "simt/simt.cuh"

namespace fasttts::detail::location {

inline constexpr int warp_rows = 4;
using Rows = float[warp_rows];

template <bool is_transposed = false>
struct SharedMatrix {
  simt::SharedArray<float> cells;
  int pitch;

  FASTTTS_DEVICE float* at(int row, int column) const {
    return cells.get() + (is_transposed ? column * pitch + row : row * pitch + column);
  }
  constexpr SharedMatrix<!is_transposed> transposed() const { return {cells, pitch}; }
};

/// sums[g][i] += left[row + i, 0..depth) . right[0..depth, column + 32 * g]. `row` and `depth` are
/// multiples of four.
template <int groups, bool left_transposed, bool right_transposed>
FASTTTS_DEVICE void multiply_add(Rows (&sums)[groups], SharedMatrix<left_transposed> left, int row,
                                 SharedMatrix<right_transposed> right, int column, int depth) {
  for (int k = 0; k < depth; k += 4) {
    simt::Pack<float, 4> square[4];
    FASTTTS_UNROLL
    for (int i = 0; i < 4; ++i) {
      square[i] =
          simt::load(simt::as_pack<4>(left_transposed ? left.at(row, k + i) : left.at(row + i, k)));
    }
    FASTTTS_UNROLL
    for (int j = 0; j < 4; ++j) {
      FASTTTS_UNROLL
      for (int g = 0; g < groups; ++g) {
        const float factor = simt::load(right.at(k + j, column + g * simt::warp_size));
        FASTTTS_UNROLL
        for (int i = 0; i < warp_rows; ++i)
          sums[g][i] += (left_transposed ? square[j][i] : square[i][j]) * factor;
      }
    }
  }
}

/// Calls `use(row, column, value)` for four rows of left * right, and its first `columns`.
template <class Left, class Right, class Use>
FASTTTS_DEVICE void each_of_product(Left left, int row, Right right, int columns, int depth,
                                    Use use) {
  for (int column = simt::lane_index(); column < columns; column += simt::warp_size) {
    Rows sums[1] = {};
    multiply_add(sums, left, row, right, column, depth);
    FASTTTS_UNROLL
    for (int i = 0; i < warp_rows; ++i) use(row + i, column, sums[0][i]);
  }
}

}  // namespace fasttts::detail::location
