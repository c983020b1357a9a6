// Reductions down the columns of [B,rows,columns]: 32 columns for each block, and 8 threads for
// each column.
#pragma once

#include "core/runs.cuh"

namespace fasttts::detail {

struct ColumnTiling {
  static constexpr int width = 32;
  static constexpr int slices = 8;
  static constexpr int threads = width * slices;
  static constexpr int run_size = 8;
  static constexpr int rows_per_pass = slices * run_size;
  static constexpr int pitch = width + 4;  // No bank conflicts, whichever way the threads lie.
  static constexpr int shared_bytes = slices * pitch * sizeof(float);

  int tiles_per_item;
  bool adjacent_rows;

  ColumnTiling(std::int64_t columns, bool rows_adjacent)
      : tiles_per_item(simt::max(ceil_div(static_cast<int>(columns), width), 1)),
        adjacent_rows(rows_adjacent) {}

  /// This thread's first run in the batch's tile number `tile`. Its next is `rows_per_pass` below.
  FASTTTS_DEVICE Run run(int tile) const {
    const int thread = simt::thread_index();
    const int slice = adjacent_rows ? thread % slices : thread / width;
    const int column = adjacent_rows ? thread / slices : thread % width;
    return {tile / tiles_per_item, slice, tile % tiles_per_item * width + column, slices, run_size};
  }

  /// Combines the values of a column's threads, in a fixed order. The whole block calls it.
  template <class Combine>
  static FASTTTS_DEVICE float combine(Run first, float value, Combine op) {
    float* column = reinterpret_cast<float*>(simt::shared_memory()) + first.column % width;
    simt::store(column + first.row * pitch, value);
    simt::sync_block();
    value = simt::load(column);
    FASTTTS_UNROLL
    for (int slice = 1; slice < slices; ++slice)
      value = op(value, simt::load(column + slice * pitch));
    simt::sync_block();
    return value;
  }

  static FASTTTS_DEVICE float sum(Run first, float value) {
    return combine(first, value, [](float a, float b) { return a + b; });
  }
};

}  // namespace fasttts::detail
