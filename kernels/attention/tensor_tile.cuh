// Tiles of float16, bfloat16 or TF32 in shared memory, for the tensor cores.
#pragma once

#include "attention/tiles.cuh"

namespace fasttts::detail::attention {

template <class T, int depth>
struct TensorTile {
  using Element = T;
  static constexpr int width = depth;
  static constexpr int pitch = depth;
  static constexpr bool is_tf32 = std::is_same_v<T, simt::Tf32>;
  static constexpr int row_bytes = depth * sizeof(T);
  static constexpr int chunks = row_bytes / 16;

  /// At 96 channels of 16 bits, sparing the queries' registers lets a third block run.
  static constexpr int forward_step = is_tf32 ? 32 : 64;
  static constexpr Stepping forward{forward_step, row_bytes != 192,
                                    depth >= 96 ? forward_step / 2 : forward_step};
  static constexpr int forward_blocks = simt::copies_are_asynchronous && row_bytes <= 192 ? 3 : 2;

  /// At 128 channels, the sums for the keys and the values leave no registers to hold anything.
  static constexpr int backward_step = row_bytes <= 128 ? 64 : row_bytes <= 256 ? 32 : 16;
  static constexpr Stepping backward_queries{backward_step, row_bytes > 64};
  static constexpr Stepping backward_keys{backward_step, row_bytes > 64 && depth < 128,
                                          depth < 128 ? backward_step : 16};

  T* data;

  static FASTTTS_DEVICE TensorTile fetch(T* buffer, Rows<T> rows, int count) {
    copy_rows<chunks>(rows, count, TensorTile{buffer});
    return {buffer};
  }

  /// For a multiple of 8 rows.
  constexpr TensorTile below(int rows) const { return {data + rows * pitch}; }

  /// A lane's first chunk of 16 bytes, as an offset. Each row's chunks are permuted within groups,
  /// so that 8 rows of a column lie in different banks.
  struct Cursor {
    static constexpr int group = chunks % 8 == 0 ? 8 : 4;
    int bytes;

    FASTTTS_DEVICE Cursor(int row, int chunk)
        : bytes(simt::opaque(row * row_bytes +
                             16 * (chunk ^ (group == 8 ? row : row / 2) % group))) {}
  };

  /// For a constant `chunk` that has no bit in common with the cursor's own. That costs one
  /// instruction at most.
  FASTTTS_DEVICE std::byte* at(Cursor cursor, int chunk) const {
    return reinterpret_cast<std::byte*>(data) + (cursor.bytes ^ chunk % Cursor::group * 16) +
           round_down(chunk, Cursor::group) * 16;
  }

  /// The two orders of the four matrices in 16 rows of 32 bytes.
  static FASTTTS_DEVICE Cursor down_first() {
    return {simt::lane_index() % 16, simt::lane_index() / 16};
  }
  static FASTTTS_DEVICE Cursor across_first() {
    return {simt::lane_index() / 16 * 8 + simt::lane_index() % 8, simt::lane_index() / 8 % 2};
  }

  /// The 32 bytes from 32 * `step` of the first 16 rows, as the left factor of a product.
  FASTTTS_DEVICE void left(Cursor down, int step, std::uint32_t (&matrices)[4]) const {
    simt::load_matrices(matrices, at(down, 2 * step));
  }

  struct Held {
    std::uint32_t words[chunks / 2][4];

    FASTTTS_DEVICE void left(Cursor /*down*/, int step, std::uint32_t (&matrices)[4]) const {
      FASTTTS_UNROLL
      for (int i = 0; i < 4; ++i) matrices[i] = words[step][i];
    }
  };

  FASTTTS_DEVICE Held held() const {
    const Cursor down = down_first();
    Held result;
    FASTTTS_UNROLL
    for (int step = 0; step < chunks / 2; ++step) left(down, step, result.words[step]);
    return result;
  }

  template <int rows, class Own>
  FASTTTS_DEVICE Sums<rows> dots(const Own& own) const {
    const Cursor down = down_first();
    const Cursor across = across_first();
    Sums<rows> sums{};
    FASTTTS_UNROLL
    for (int step = 0; step < chunks / 2; ++step) {
      std::uint32_t factor[4];
      own.left(down, step, factor);
      FASTTTS_UNROLL
      for (int row = 0; row < rows; row += 16) {
        std::uint32_t right[4];
        simt::load_matrices(right, below(row).at(across, 2 * step));
        simt::multiply_add<T>(sums.octets[row / 8], factor, right[0], right[1]);
        simt::multiply_add<T>(sums.octets[row / 8 + 1], factor, right[2], right[3]);
      }
    }
    return sums;
  }

  template <int rows, int columns>
  FASTTTS_DEVICE void add_weighted(const Sums<rows>& weights, Sums<columns>& sums,
                                   int from = 0) const {
    if constexpr (is_tf32) {
      add_weighted_words(weights, sums, from);
    } else {
      add_weighted_halves(weights, sums, from);
    }
  }

 private:
  /// The sums of one product are already laid out as the left factor of the next.
  template <int rows, int columns>
  FASTTTS_DEVICE void add_weighted_halves(const Sums<rows>& weights, Sums<columns>& sums,
                                          int from) const {
    const Cursor down = down_first();
    FASTTTS_UNROLL
    for (int row = 0; row < rows; row += 16) {
      std::uint32_t factor[4];
      FASTTTS_UNROLL
      for (int i = 0; i < 4; ++i) {
        const Cell cell{row / 2 + 2 * i};
        factor[i] = simt::pack_pair<T>(weights[cell], weights[cell.next()]);
      }
      FASTTTS_UNROLL
      for (int octet = 0; octet < columns / 8; octet += 2) {
        std::uint32_t right[4];
        simt::load_matrices_transposed(right, below(row).at(down, from / 8 + octet));
        simt::multiply_add<T>(sums.octets[octet], factor, right[0], right[1]);
        simt::multiply_add<T>(sums.octets[octet + 1], factor, right[2], right[3]);
      }
    }
  }

  /// A lane has the weights of the rows 2t and 2t + 1, where TF32's product expects t and t + 4. A
  /// sum does not depend on the order of its terms, so the lane reads those same rows of the tile.
  /// It reads single words, because `ldmatrix` cannot transpose them.
  template <int rows, int columns>
  FASTTTS_DEVICE void add_weighted_words(const Sums<rows>& weights, Sums<columns>& sums,
                                         int from) const {
    Cursor cursors[] = {{2 * quad_lane(), quad_index() / 4},
                        {2 * quad_lane() + 1, quad_index() / 4}};
    FASTTTS_UNROLL
    for (Cursor& cursor : cursors) cursor.bytes += quad_index() % 4 * 4;
    FASTTTS_UNROLL
    for (int row = 0; row < rows; row += 8) {
      std::uint32_t factor[4];
      FASTTTS_UNROLL
      for (int i = 0; i < 4; ++i)
        factor[i] = simt::from_float<T>(weights.octets[row / 8][i % 2 * 2 + i / 2]).bits;
      FASTTTS_UNROLL
      for (int octet = 0; octet < columns / 8; ++octet) {
        const auto right = [&](Cursor cursor) {
          const std::byte* word = below(row).at(cursor, from / 4 + 2 * octet);
          return simt::load(reinterpret_cast<const std::uint32_t*>(word));
        };
        simt::multiply_add<T>(sums.octets[octet], factor, right(cursors[0]), right(cursors[1]));
      }
    }
  }
};

}  // namespace fasttts::detail::attention
