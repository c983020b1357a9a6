// Tiles of float16 or bfloat16 in shared memory, for the tensor cores.
#pragma once

#include "attention/tiles.cuh"
#include "simt/tensor_cores.cuh"

namespace fasttts::detail::attention {

template <class T, int depth>
struct TensorTile {
  using Element = T;
  static constexpr int width = depth;
  static constexpr int pitch = depth;
  static constexpr int keys_per_step = 64;
  static constexpr int queries_per_step = depth <= 64 ? 64 : 32;  // What the registers can hold.
  static constexpr int keys_per_backward_step = depth <= 96 ? 64 : 32;  // To fit in sm_75's 64 KiB.
  static constexpr int forward_blocks = simt::copies_are_asynchronous && depth <= 96 ? 3 : 2;

  T* data;

  static FASTTTS_DEVICE TensorTile fetch(T* buffer, Rows<T> rows, int count) {
    copy_rows<depth / 8>(rows, count, TensorTile{buffer});
    return {buffer};
  }

  /// For a multiple of 8 rows.
  constexpr TensorTile below(int rows) const { return {data + rows * pitch}; }

  /// A lane's first chunk of 16 bytes, as an offset. Each row's chunks are permuted within groups,
  /// so that 8 rows of a column lie in different banks.
  struct Cursor {
    static constexpr int group = depth % 64 == 0 ? 8 : 4;
    int bytes;

    FASTTTS_DEVICE Cursor(int row, int chunk)
        : bytes(simt::opaque(row * pitch * 2 +
                             16 * (chunk ^ (group == 8 ? row : row / 2) % group))) {}
  };

  /// For a constant `chunks` that has no bit in common with the cursor's own chunk. That costs one
  /// instruction at most.
  FASTTTS_DEVICE std::byte* at(Cursor cursor, int chunks) const {
    return reinterpret_cast<std::byte*>(data) + (cursor.bytes ^ chunks % Cursor::group * 16) +
           round_down(chunks, Cursor::group) * 16;
  }

  /// The two orders of a 16 x 16 square's four matrices.
  static FASTTTS_DEVICE Cursor down_first() {
    return {simt::lane_index() % 16, simt::lane_index() / 16};
  }
  static FASTTTS_DEVICE Cursor across_first() {
    return {simt::lane_index() / 16 * 8 + simt::lane_index() % 8, simt::lane_index() / 8 % 2};
  }

  /// The channels from 16 * `step` of the first 16 rows, as the left factor of a product.
  FASTTTS_DEVICE void left(Cursor down, int step, std::uint32_t (&matrices)[4]) const {
    simt::load_matrices(matrices, at(down, 2 * step));
  }

  struct Held {
    std::uint32_t words[depth / 16][4];

    FASTTTS_DEVICE void left(Cursor /*down*/, int step, std::uint32_t (&matrices)[4]) const {
      FASTTTS_UNROLL
      for (int i = 0; i < 4; ++i) matrices[i] = words[step][i];
    }
  };

  FASTTTS_DEVICE auto held() const {
    if constexpr (depth == 96) {
      return *this;  // Sparing these registers lets a third block run.
    } else {
      const Cursor down = down_first();
      Held result;
      FASTTTS_UNROLL
      for (int step = 0; step < depth / 16; ++step) left(down, step, result.words[step]);
      return result;
    }
  }

  template <int rows, class Own>
  FASTTTS_DEVICE Sums<rows> dots(const Own& own) const {
    const Cursor down = down_first();
    const Cursor across = across_first();
    Sums<rows> sums{};
    FASTTTS_UNROLL
    for (int step = 0; step < depth / 16; ++step) {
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

  /// The sums of one product are already laid out as the left factor of the next.
  template <int rows, int columns>
  FASTTTS_DEVICE void add_weighted(const Sums<rows>& weights, Sums<columns>& sums,
                                   int from = 0) const {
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
};

}  // namespace fasttts::detail::attention
