// A warp's share of a tile of 16 items and 16 columns. The batch is small, so no weight is used
// twice in a block, and the factors go straight from global memory to registers.
//
// The packed weights are [tiles,slabs,16 columns,128 bytes of depth], padded with zeros. A tile's
// columns are its units, with a unit's gates side by side. A block's warps take slabs in turn.
#pragma once

#include "attention/recurrence/stage.hpp"
#include "simt/simt.cuh"
#include "simt/tensor_cores.cuh"

namespace fasttts::detail::stages {

inline constexpr int tile_size = 16;

template <class T>
struct Slabs {
  static constexpr int pack = 16 / sizeof(T);  ///< The elements that a lane moves at a time
  static constexpr int depth = 8 * pack;
  static constexpr int size = tile_size * depth;

  static constexpr int count(const PackedWeights& weights) {
    return ceil_div(weights.depth, depth);
  }

  FASTTTS_DEVICE static T* at(const PackedWeights& weights, int tile, int slab) {
    return reinterpret_cast<T*>(weights.data) + (std::int64_t{tile} * count(weights) + slab) * size;
  }
};

struct Tile {
  int index;  ///< Along the columns
  int first_item;
};

/// Where a warp's sum for a cell of the tile is in shared memory. Groups of four columns are
/// permuted, so that neither the rows nor the columns of a tile conflict.
FASTTTS_DEVICE float* partial_sum(int warp, int item, int column) {
  return reinterpret_cast<float*>(simt::shared_memory()) + (warp * tile_size + item) * tile_size +
         (column ^ (item / 2 % 4 * 4));
}

/// A lane has 8 items and 8 columns, and an eighth of the depth. If the rows are not `is_aligned`
/// float32, they may have any type and strides.
template <bool is_aligned>
struct FloatProduct {
  using Weight = float;
  using Quad = simt::Pack<float, 4>;

  float sums[8][8] = {};

  FASTTTS_DEVICE void add(const Term<Device>& term, Tile tile, int warp, int warps) {
    const int first_item = tile.first_item + simt::lane_index() / 16 * 8;
    if (first_item >= term.rows.extent(0)) return;
    term.rows.visit([&](auto rows) {
      if constexpr (!is_aligned || std::is_same_v<decltype(rows.data()), const float*>) {
        for (int slab = warp; slab < Slabs<float>::count(term.weights); slab += warps) {
          this->add_slab(rows.sliced(0, first_item, rows.extent(0)), slab,
                         Slabs<float>::at(term.weights, tile.index, slab));
        }
      }
    });
  }

  template <class T>
  FASTTTS_DEVICE void add_slab(DeviceView<const T, 2> rows, int slab, const float* weights) {
    const int offset = simt::lane_index() % 8 * 4;
    const int first_column = simt::lane_index() / 8 % 2 * 8;
    Quad columns[8];
    FASTTTS_UNROLL
    for (int j = 0; j < 8; ++j) {
      columns[j] =
          simt::load(simt::as_pack<4>(weights + (first_column + j) * Slabs<float>::depth + offset));
    }
    const int k = slab * Slabs<float>::depth + offset;
    const int items = static_cast<int>(rows.extent(0));
    const int rest = static_cast<int>(rows.extent(1)) - k;
    const T* row = rows.address(0, k);
    FASTTTS_UNROLL
    for (int i = 0; i < 8; ++i, row = simt::advanced(row, rows.stride(0))) {
      const Quad values = load_quad(row, rows.stride(1), i < items ? rest : 0);
      FASTTTS_UNROLL
      for (int j = 0; j < 8; ++j) {
        FASTTTS_UNROLL
        for (int d = 0; d < 4; ++d) sums[i][j] += values[d] * columns[j][d];
      }
    }
  }

  template <class T>
  FASTTTS_DEVICE static Quad load_quad(const T* first, std::int64_t stride, int count) {
    if constexpr (is_aligned) {
      return simt::load_if(count > 0, simt::as_pack<4>(first), Quad{});
    } else {
      Quad values;
      FASTTTS_UNROLL
      for (int d = 0; d < 4; ++d, first = simt::advanced(first, stride))
        values[d] = simt::to_float(simt::load_if(d < count, first, T{}));
      return values;
    }
  }

  /// Adds up the eighths. In each round a lane gives away half of its items, and ends with one.
  FASTTTS_DEVICE void store(int warp) {
    const int lane = simt::lane_index();
    FASTTTS_UNROLL
    for (int round = 0; round < 3; ++round) {
      const int half = 4 >> round;
      const bool is_upper = (lane & half) != 0;
      FASTTTS_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (i >= half) continue;
        FASTTTS_UNROLL
        for (int j = 0; j < 8; ++j) {
          const float lower = sums[i][j];
          const float upper = sums[i + half][j];
          sums[i][j] =
              (is_upper ? upper : lower) + simt::shuffle(is_upper ? lower : upper, lane ^ half);
        }
      }
    }
    FASTTTS_UNROLL
    for (int j = 0; j < 8; j += 4) {
      float* cell = partial_sum(warp, lane / 16 * 8 + lane % 8, lane / 8 % 2 * 8 + j);
      simt::store(simt::as_pack<4>(cell),
                  Quad{{sums[0][j], sums[0][j + 1], sums[0][j + 2], sums[0][j + 3]}});
    }
  }
};

/// On tensor cores, for aligned rows of T. A product is the same for any order of the depth, so a
/// lane's 16 adjacent bytes serve as its fragments of two instructions, with no `ldmatrix`.
template <class T>
struct TensorProduct {
  using Weight = T;
  using Words = simt::Pack<std::uint32_t, 4>;

  /// Lane 4 * g + t has the items g and g + 8. In `sums[half]` it has the columns 4 * t + 2 * half
  /// and the next.
  float sums[2][4] = {};

  FASTTTS_DEVICE void add(const Term<Device>& term, Tile tile, int warp, int warps) {
    const int group = simt::lane_index() / 4;
    const int item = tile.first_item + group;
    const T* row = static_cast<const T*>(term.rows.data()) + item * term.rows.stride(0);
    for (int slab = warp; slab < Slabs<T>::count(term.weights); slab += warps) {
      const T* weights = Slabs<T>::at(term.weights, tile.index, slab);
      Words rows[2][2];
      Words columns[2][2];
      FASTTTS_UNROLL
      for (int part = 0; part < 2; ++part) {
        const int offset = (4 * part + simt::lane_index() % 4) * Slabs<T>::pack;
        const int k = slab * Slabs<T>::depth + offset;
        FASTTTS_UNROLL
        for (int half = 0; half < 2; ++half) {
          const bool exists = item + 8 * half < term.rows.extent(0) && k < term.weights.depth;
          const int column = group / 2 * 4 + 2 * half + group % 2;
          rows[part][half] = load(exists, row + 8 * half * term.rows.stride(0) + k);
          columns[part][half] = load(true, weights + column * Slabs<T>::depth + offset);
        }
      }
      FASTTTS_UNROLL
      for (int part = 0; part < 2; ++part) multiply(rows[part], columns[part]);
    }
  }

  FASTTTS_DEVICE static Words load(bool wanted, const T* first) {
    return simt::load_if(wanted, reinterpret_cast<const Words*>(first), Words{});
  }

  FASTTTS_DEVICE void multiply(const Words (&rows)[2], const Words (&columns)[2]) {
    FASTTTS_UNROLL
    for (int word = 0; word < 4; word += 2) {
      const std::uint32_t left[4] = {rows[0][word], rows[1][word], rows[0][word + 1],
                                     rows[1][word + 1]};
      FASTTTS_UNROLL
      for (int half = 0; half < 2; ++half)
        simt::multiply_add<T>(sums[half], left, columns[half][word], columns[half][word + 1]);
    }
  }

  FASTTTS_DEVICE void store(int warp) const {
    FASTTTS_UNROLL
    for (int i = 0; i < 4; i += 2) {
      float* cell = partial_sum(warp, simt::lane_index() / 4 + 4 * i, simt::lane_index() % 4 * 4);
      simt::store(simt::as_pack<4>(cell),
                  simt::Pack<float, 4>{{sums[0][i], sums[0][i + 1], sums[1][i], sums[1][i + 1]}});
    }
  }
};

}  // namespace fasttts::detail::stages
