// Tiles of float32, for any GPU. Products are plain multiply-adds into the tensor cores' layout.
#pragma once

#include "attention/tiles.cuh"

namespace fasttts::detail::attention {

/// Adds four channels' terms to each of a lane's sums. `others` is the row of its first column.
template <int rows>
FASTTTS_DEVICE void add_dots(const simt::Pack<float, 4> (&own)[2], const float* others, int pitch,
                             Sums<rows>& sums) {
  FASTTTS_UNROLL
  for (int i = 0; i < rows / 4; ++i) {
    const auto right = simt::load(simt::as_pack<4>(others + (i / 2 * 8 + i % 2) * pitch));
    FASTTTS_UNROLL
    for (int j = 0; j < 8; ++j) {
      float& sum = sums.octets[i / 2][j % 2 * 2 + i % 2];
      sum = fmaf(own[j % 2][j / 2], right[j / 2], sum);
    }
  }
}

template <int rows>
FASTTTS_DEVICE Sums<rows> float_dots(const float* own, const float* others, int pitch, int depth) {
  own += quad_index() * pitch;
  others += 2 * quad_lane() * pitch;
  Sums<rows> sums{};
  FASTTTS_ROLLED
  for (int channel = 0; channel < depth; channel += 4) {
    const simt::Pack<float, 4> left[] = {simt::load(simt::as_pack<4>(own + channel)),
                                         simt::load(simt::as_pack<4>(own + 8 * pitch + channel))};
    add_dots(left, others + channel, pitch, sums);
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

/// A warp's 16 rows in registers. A quad has two rows, and each of its lanes four channels of
/// every 16. Neighboring quads have rows that are four apart, since those lie in different banks.
template <int depth>
struct HeldFloats {
  simt::Pack<float, 4> fours[depth / 16][2];

  static constexpr int row_of(int quad) { return quad / 2 + quad % 2 * 4; }
  static constexpr int quad_of(int row) { return row % 4 * 2 + row / 4; }
};

/// Each lane multiplies its channels by each lane's columns in turn, and passes on its shares of
/// their sums. The terms are thus in another order than `float_dots` has, so this is not for
/// scores.
template <int rows, int depth>
FASTTTS_DEVICE Sums<rows> held_dots(const HeldFloats<depth>& own, const float* others, int pitch) {
  const int holder = 4 * own.quad_of(quad_index()) + quad_lane();
  Sums<rows> sums{};
  FASTTTS_ROLLED
  for (int turn = 0; turn < 4; ++turn) {
    const float* first = others + 2 * (quad_lane() ^ turn) * pitch + 4 * quad_lane();
    Sums<rows> shares{};
    FASTTTS_UNROLL
    for (int run = 0; run < depth / 16; ++run)
      add_dots(own.fours[run], first + 16 * run, pitch, shares);
    sums.each([&](Cell cell) { sums[cell] += simt::shuffle(shares[cell], holder ^ turn); });
  }
  return sums;
}

/// A tile in shared memory.
template <int depth>
struct FloatTile {
  using Element = float;
  static constexpr int width = depth;
  static constexpr int pitch = depth + 4;  // So that 8 rows of a column lie in different banks.
  static constexpr Stepping forward{depth <= 96 ? 32 : 16, false, depth <= 64 ? 32 : 16};
  static constexpr Stepping backward_queries{depth <= 64 ? 32 : 16, depth <= 96};
  static constexpr Stepping backward_keys = backward_queries;
  static constexpr int forward_blocks = 2;

  float* data;

  static FASTTTS_DEVICE FloatTile fetch(float* buffer, Rows<float> rows, int count) {
    copy_rows<depth / 4>(rows, count, FloatTile{buffer});
    return {buffer};
  }

  constexpr FloatTile below(int rows) const { return {data + rows * pitch}; }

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

  FASTTTS_DEVICE HeldFloats<depth> held() const {
    const float* first = data + HeldFloats<depth>::row_of(quad_index()) * pitch + 4 * quad_lane();
    HeldFloats<depth> result;
    FASTTTS_UNROLL
    for (int i = 0; i < depth / 8; ++i)
      result.fours[i / 2][i % 2] =
          simt::load(simt::as_pack<4>(first + i % 2 * 8 * pitch + i / 2 * 16));
    return result;
  }

  template <int rows>
  FASTTTS_DEVICE Sums<rows> dots(const HeldFloats<depth>& own) const {
    return held_dots<rows>(own, data, pitch);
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
  static constexpr Stepping forward{16};
  static constexpr Stepping backward_queries{16};
  static constexpr Stepping backward_keys{16};
  static constexpr int forward_blocks = 2;

  const float* data;
  int depth;
  int first_channel;

  static FASTTTS_DEVICE GlobalTile fetch(float* /*buffer*/, Rows<float> rows, int /*count*/) {
    return {rows.data, rows.depth, rows.first_channel};
  }

  constexpr GlobalTile below(int rows) const { return {data + rows * depth, depth, first_channel}; }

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
