// Small float32 products in shared memory. A thread finds a block of the result, four columns wide,
// and loads both factors 16 bytes at a time, whichever way round they lie.
#pragma once

#include "simt/simt.cuh"

namespace fasttts::detail::location {

using Four = simt::Pack<float, 4>;

/// Its pitch, and the extents of any product that it takes part in, are multiples of four.
template <bool is_transposed = false>
struct SharedMatrix {
  simt::SharedArray<float> cells;
  int pitch;

  FASTTTS_DEVICE float* at(int row, int column) const {
    return cells.get() + (is_transposed ? column * pitch + row : row * pitch + column);
  }
  FASTTTS_DEVICE Four* four_at(int row, int column) const {
    return simt::as_pack<4>(at(row, column));
  }
  constexpr SharedMatrix<!is_transposed> transposed() const { return {cells, pitch}; }
};

/// The least pitch at which eight lanes can each read 16 bytes of another row without a conflict.
constexpr int conflict_free_pitch(int columns) { return columns | 4; }

/// `values[i][j]` is the element at `row + i * step` and `column + j`. The step of a transposed
/// matrix must be 1.
template <int rows, bool is_transposed>
FASTTTS_DEVICE void load_block(SharedMatrix<is_transposed> matrix, int row, int step, int column,
                               Four (&values)[rows]) {
  static_assert(rows == 4 || !is_transposed);
  FASTTTS_UNROLL
  for (int i = 0; i < rows; ++i) {
    if constexpr (is_transposed) {
      const Four four = simt::load(matrix.four_at(row, column + i));
      FASTTTS_UNROLL
      for (int j = 0; j < 4; ++j) values[j][i] = four[j];
    } else {
      values[i] = simt::load(matrix.four_at(row + i * step, column));
    }
  }
}

/// sums[i][j] += left[row + i, 0..depth) . right[0..depth, column + j * step]
template <int rows, class Left, class Right>
FASTTTS_DEVICE void multiply_add(Four (&sums)[rows], Left left, int row, Right right, int column,
                                 int step, int depth) {
  for (int k = 0; k < depth; k += 4) {
    Four of_left[rows];
    Four of_right[4];
    load_block(left, row, 1, k, of_left);
    load_block(right.transposed(), column, step, k, of_right);
    FASTTTS_UNROLL
    for (int n = 0; n < 4; ++n) {
      FASTTTS_UNROLL
      for (int i = 0; i < rows; ++i) {
        FASTTTS_UNROLL
        for (int j = 0; j < 4; ++j) sums[i][j] += of_left[i][n] * of_right[j][n];
      }
    }
  }
}

struct Extents {
  int rows;
  int columns;
  int depth;
};

/// The whole block finds left * right, and calls `use(row, column, values)` for each four columns
/// of a row. They are neighbors, or if `right` is transposed, a quarter of the columns apart.
/// `thread` numbers the block's threads, of which a small product needs only the first.
template <int block_rows, class Left, bool is_transposed, class Use>
FASTTTS_DEVICE void each_of_product(Left left, SharedMatrix<is_transposed> right, Extents extents,
                                    unsigned thread, Use use) {
  const unsigned across = extents.columns / 4;
  for (unsigned i = thread; i < extents.rows / block_rows * across; i += simt::block_size()) {
    const int row = i / across * block_rows;
    const int column = i % across * (is_transposed ? 1 : 4);
    Four sums[block_rows] = {};
    multiply_add(sums, left, row, right, column, is_transposed ? across : 1, extents.depth);
    FASTTTS_UNROLL
    for (int r = 0; r < block_rows; ++r) use(row + r, column, sums[r]);
  }
}

}  // namespace fasttts::detail::location
