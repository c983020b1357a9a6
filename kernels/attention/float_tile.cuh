// Tiles of float32, for any GPU. Products are plain multiply-adds into the tensor cores' layout.
#pragma once

#include "attention/tiles.cuh"

namespace fasttts::detail::attention {

template <int rows>
FASTTTS_DEVICE Sums<rows> float_dots(const float* own, const float* others, int pitch, int depth) {
  own += quad_index() * pitch;
  others += 2 * quad_lane() * pitch;
  Sums<rows> sums{};
  FASTTTS_ROLLED
  for (int channel = 0; channel < depth; channel += 4) {
    const simt::Pack<float, 4> left[] = {simt::load(simt::as_pack<4>(own + channel)),
                                         simt::load(simt::as_pack<4>(own + 8 * pitch + channel))};
    FASTTTS_UNROLL
    for (int i = 0; i < rows / 4; ++i) {
      const auto right =
          simt::load(simt::as_pack<4>(others + (i / 2 * 8 + i % 2) * pitch + channel));
      FASTTTS_UNROLL
      for (int j = 0; j < 8; ++j) {
        float& sum = sums.octets[i / 2][j % 2 * 2 + i % 2];
        sum = fmaf(left[j % 2][j / 2], right[j / 2], sum);
      }
    }
  }
  return sums;
}

/// A row's weights are spread over a quad, so its lanes take turns to share theirs.
template <int rows, int width>
FASTTTS_DEVICE void float_add_weighted(const Sums<rows>& weights, const float* tile, int pitch,
                                       Sums<width>& sums) {
  tile += 2 * quad_lane();
  FASTTTS_ROLLED
  for (int turn = 0; turn < 4; ++turn, tile += 2 * pitch) {
    FASTTTS_UNROLL
    for (int i = 0; i < rows / 4; ++i) {
      const int source = 4 * quad_index() + turn;
      const float factors[] = {simt::shuffle(weights.octets[i / 2][i % 2], source),
                               simt::shuffle(weights.octets[i / 2][i % 2 + 2], source)};
      const float* row = tile + (i / 2 * 8 + i % 2) * pitch;
      FASTTTS_UNROLL
      for (int octet = 0; octet < width / 8; ++octet) {
        const auto right = simt::load(simt::as_pack<2>(row + 8 * octet));
        FASTTTS_UNROLL
        for (int j = 0; j < 4; ++j)
          sums.octets[octet][j] = fmaf(factors[j / 2], right[j % 2], sums.octets[octet][j]);
      }
    }
  }
}

/// A tile in shared memory.
template <int depth>
struct FloatTile {
  using Element = float;
  static constexpr int width = depth;
  static constexpr int pitch = depth + 4;  // So that 8 rows of a column lie in different banks.
  static constexpr int keys_per_step = depth <= 96 ? 32 : 16;  // To fit in sm_86's 99 KiB.
  static constexpr int queries_per_step = keys_per_step;
  static constexpr int keys_per_backward_step = keys_per_step;
  static constexpr int forward_blocks = 2;

  float* data;

  static FASTTTS_DEVICE FloatTile fetch(float* buffer, Rows<float> rows, int count) {
    copy_rows<depth / 4>(rows, count, FloatTile{buffer});
    return {buffer};
  }

  constexpr FloatTile below(int rows) const { return {data + rows * pitch}; }
  constexpr FloatTile held() const { return *this; }

  struct Cursor {
    int row;
    int chunk;
  };
  constexpr float* at(Cursor cursor, int chunks) const {
    return data + (cursor.row * pitch + 4 * cursor.chunk) + 4 * chunks;
  }

  template <int rows>
  FASTTTS_DEVICE Sums<rows> dots(FloatTile own) const {
    return float_dots<rows>(own.data, data, pitch, depth);
  }

  template <int rows, int columns>
  FASTTTS_DEVICE void add_weighted(const Sums<rows>& weights, Sums<columns>& sums,
                                   int from = 0) const {
    float_add_weighted(weights, data + from, pitch, sums);
  }
};

/// A tile that is read from global memory, through the L1 cache, for heads too large for shared
/// memory. Its rows must be packed, with real zeros for padding. A block sums `width` channels, and
/// finds all the weights.
struct GlobalTile {
  using Element = float;
  static constexpr int width = 96;
  static constexpr int pitch = 0;  // It needs no buffer.
  static constexpr int keys_per_step = 16;
  static constexpr int queries_per_step = 16;
  static constexpr int keys_per_backward_step = 16;
  static constexpr int forward_blocks = 2;

  const float* data;
  int depth;
  int first_channel;

  static FASTTTS_DEVICE GlobalTile fetch(float* /*buffer*/, Rows<float> rows, int /*count*/) {
    return {rows.data, rows.depth, rows.first_channel};
  }

  constexpr GlobalTile below(int rows) const { return {data + rows * depth, depth, first_channel}; }
  constexpr GlobalTile held() const { return *this; }

  template <int rows>
  FASTTTS_DEVICE Sums<rows> dots(GlobalTile own) const {
    return float_dots<rows>(own.data, data, depth, depth);
  }

  template <int rows, int columns>
  FASTTTS_DEVICE void add_weighted(const Sums<rows>& weights, Sums<columns>& sums,
                                   int from = 0) const {
    float_add_weighted(weights, data + first_channel + from, depth, sums);
  }
};

}  // namespace fasttts::detail::attention
