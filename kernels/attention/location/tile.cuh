// A tile of one item's tokens, four to a warp, and the tanh that both passes find for it.
#pragma once

#include "attention/location/elements.cuh"
#include "attention/location/product.cuh"
#include "core/block_reduce.cuh"
#include "core/runtime.hpp"

namespace fasttts::detail::location {

/// For the tanh, a thread has four channels of each of its warp's tokens.
inline constexpr int warp_rows = 4;
using Square = Four[warp_rows];

/// Matrices are padded with zeros to multiples of four, and so is each history's part of a patch.
struct TileLayout {
  static constexpr int max_warps = 8;

  int warps;
  int tiles_per_item;
  int depth;  ///< C, padded
  int width;  ///< K, padded
  int taps;   ///< H * width
  int slab;   ///< The channels whose rows of the projection are in shared memory together

  /// Whether the backward pass lends the place of the filters and the patches to the tanh's
  /// gradients, and then stages them again.
  bool is_compact;

  SharedMatrix<> filters;         ///< [depth,taps]
  SharedMatrix<> projection;      ///< [slab,depth]
  SharedMatrix<> patches;         ///< [tokens,taps]: the history around each token
  SharedMatrix<> features;        ///< [tokens,depth]
  SharedMatrix<> grad_features;   ///< [tokens,depth]
  SharedMatrix<> grad_arguments;  ///< [tokens,slab]: the gradient of what the tanh is given
  SharedMatrix<> grad_patches;    ///< [tokens,taps], in the place of `projection`
  SharedMatrix<> grad_v;          ///< [warps,slab]
  std::int64_t forward_bytes;
  std::int64_t backward_bytes;

  TileLayout(const Problem& problem, int warp_count, bool compact = false)
      : warps(warp_count),
        tiles_per_item(ceil_div(problem.tokens, tokens())),
        depth(round_up(problem.features, 4)),
        width(round_up(problem.width, 4)),
        taps(problem.histories * width),
        slab(depth <= 32 ? 4 * simt::warp_size : 2 * simt::warp_size),
        is_compact(compact) {
    const auto take = [](simt::SharedLayout& from, int rows, int pitch) {
      return SharedMatrix<>{from.take<float>(rows * pitch), pitch};
    };
    simt::SharedLayout shared;
    shared.take<std::byte>(block_reduce_bytes);
    projection = {shared.take<float>(simt::max(slab * conflict_free_pitch(depth), tokens() * taps)),
                  conflict_free_pitch(depth)};
    grad_patches = {projection.cells, taps};
    features = take(shared, tokens(), conflict_free_pitch(depth));
    grad_features = take(shared, tokens(), depth);
    simt::SharedLayout rest = shared;
    filters = take(shared, depth, conflict_free_pitch(taps));
    patches = take(shared, tokens(), taps);
    forward_bytes = shared.bytes();
    if (!is_compact) rest = shared;
    grad_arguments = take(rest, tokens(), slab);
    grad_v = take(rest, warps, slab);
    backward_bytes = simt::max(rest.bytes(), forward_bytes);
  }

  /// Large tiles stage the parameters half as often, but small ones spread a small batch over more
  /// of the GPU. The compact layout is for sm_86 and sm_89, where it makes room for a second block.
  static TileLayout choose(const Problem& problem, const DeviceLimits& limits) {
    const TileLayout large(problem, max_warps);
    const TileLayout compact(problem, max_warps, true);
    const auto fits_twice = [&](const TileLayout& layout) {
      return 2 * (layout.backward_bytes + limits.shared_bytes_reserved_per_block) <=
             limits.shared_bytes_per_multiprocessor;
    };
    if (problem.batch * large.tiles_per_item >= limits.multiprocessors) {
      if (!fits_twice(large) && fits_twice(compact)) return compact;
      if (large.backward_bytes <= limits.shared_bytes_per_block) return large;
    }
    return {problem, max_warps / 2};
  }

  constexpr int tokens() const { return warps * warp_rows; }
  constexpr int threads() const { return warps * simt::warp_size; }
};

/// The tanh to within 4e-7, in two special-function instructions.
FASTTTS_DEVICE float hyperbolic_tangent(float x) {
  return 1 - 2 * simt::approximate_reciprocal(1 + simt::approximate_exp2(2 * log2_e * x));
}

/// The block copies a matrix of `from`, starting at row `top`, to the `rows` and `columns` of `to`
/// that start at column `left`. What `from` lacks is zero. A thread has `size` loads in flight.
template <int size>
FASTTTS_DEVICE void stage(const RealInput<3, Device>& from, int matrix, int top, SharedMatrix<> to,
                          int left, int rows, int columns) {
  const int end = simt::min(static_cast<int>(from.extent(1)), top + rows);
  FASTTTS_ROLLED
  for (int row = simt::thread_index() / simt::warp_size * size; row < rows;
       row += simt::block_size() / simt::warp_size * size) {
    FASTTTS_ROLLED
    for (int column = simt::lane_index(); column < columns; column += simt::warp_size) {
      const Run run{matrix, top + row, column, 1, size};
      float values[size];
      load_run(from, run.before(end).only_if(column < from.extent(2)), values);
      FASTTTS_UNROLL
      for (int i = 0; i < size; ++i) simt::store(to.at(row + i, left + column), values[i]);
    }
  }
}

/// The problem, with its parameters as batches of matrices.
struct Job : Problem {
  TileLayout layout;
  RealInput<3, Device> filters_by_history;  ///< [H,C,K]
  RealInput<3, Device> projections;         ///< [1,A,C]
  RealInput<3, Device> keys_by_channel;     ///< [B,A,T]
  RealInput<3, Device> query_by_channel;    ///< [1,A,B]
  RealInput<3, Device> v_by_channel;        ///< [1,A,1]

  Job(const Problem& problem, const DeviceLimits& limits)
      : Problem(problem),
        layout(TileLayout::choose(problem, limits)),
        filters_by_history(filters.transposed(0, 1)),
        projections(as_batch(projection)),
        keys_by_channel(keys.transposed(1, 2)),
        query_by_channel(as_batch(query).transposed(1, 2)),
        v_by_channel(as_batch(as_batch(v)).transposed(1, 2)) {}

  constexpr std::int64_t tiles() const { return batch * layout.tiles_per_item; }

  FASTTTS_DEVICE void stage_filters() const {
    FASTTTS_ROLLED
    for (int h = 0; h < histories; ++h)
      stage<4>(filters_by_history, h, 0, layout.filters, h * layout.width, layout.depth,
               layout.width);
  }

  FASTTTS_DEVICE void stage_projection(int first_channel) const {
    stage<16>(projections, 0, first_channel, layout.projection, 0, layout.slab, layout.depth);
  }
};

struct Tile {
  const Job& job;
  int index;
  int item = index / job.layout.tiles_per_item;
  int first = index % job.layout.tiles_per_item * job.layout.tokens();
  int length = length_of_item(job, item);
  int row = simt::warp_index() * warp_rows;  ///< This warp's first, in the tile

  FASTTTS_DEVICE bool is_padding() const { return first >= length; }

  /// This lane's four channels of a slab. In a narrow slab, half of the lanes have none.
  FASTTTS_DEVICE Run channels(int first_channel) const {
    const int step = job.layout.slab / 4;
    Run run{0, first_channel + simt::lane_index(), 0, step, 0};
    FASTTTS_UNROLL
    for (int j = 0; j < 4; ++j) run.count += run.row + j * step < job.channels ? 1 : 0;
    return run.only_if(simt::lane_index() < step);
  }

  /// Those channels of this warp's token `i`, in [B,A,T], if it is valid.
  FASTTTS_DEVICE Run of_token(Run own, int i) const {
    const int token = first + row + i;
    return Run{item, own.row, token, own.step, own.count}.only_if(token < length);
  }

  template <class T>
  FASTTTS_DEVICE void stage_patches(DeviceView<const T, 3> history) const {
    const TileLayout& layout = job.layout;
    FASTTTS_ROLLED
    for (int tap = simt::lane_index(); tap < layout.taps; tap += simt::warp_size) {
      const int k = tap % layout.width;
      const T* cells = history.address(item, tap / layout.width, 0);
      T values[warp_rows];
      FASTTTS_UNROLL
      for (int i = 0; i < warp_rows; ++i) {
        const int token = first + row + i + k - job.width / 2;
        const bool wanted = k < job.width && token >= 0 && token < length;
        values[i] = simt::load_if(wanted, cells + token * history.stride(2), T{});
      }
      FASTTTS_UNROLL
      for (int i = 0; i < warp_rows; ++i)
        simt::store(layout.patches.at(row + i, tap), simt::to_float(values[i]));
    }
  }

  FASTTTS_DEVICE void stage_patches() const {
    job.history.visit([this](auto history) { this->stage_patches(history); });
  }

  /// From the patches to the features. The whole block must call it.
  FASTTTS_DEVICE void convolve() const {
    const TileLayout& layout = job.layout;
    each_of_product<2>(
        layout.patches, layout.filters.transposed(), {layout.tokens(), layout.depth, layout.taps},
        simt::thread_index(), [&](int token, int feature, const Four& values) {
          FASTTTS_UNROLL
          for (int j = 0; j < 4; ++j)
            simt::store(layout.features.at(token, feature + j * (layout.depth / 4)), values[j]);
        });
    simt::sync_block();
  }

  /// The tanh of this warp's tokens, and v, for the lane's `own` channels. Padding has finite
  /// values, and a v of zero.
  FASTTTS_DEVICE void activate(Run own, Square& tanhs, Four& v) const {
    // The loads are in flight during the product.
    Four query;
    Square keys;
    load_run(job.query_by_channel, own.at_column(item), query.values);
    load_run(job.v_by_channel, own, v.values);
    FASTTTS_UNROLL
    for (int i = 0; i < warp_rows; ++i)
      load_run(job.keys_by_channel, of_token(own, i), keys[i].values);
    Square located = {};
    multiply_add(located, job.layout.features, row, job.layout.projection.transposed(),
                 simt::lane_index() & (own.step - 1), own.step, job.layout.depth);
    FASTTTS_UNROLL
    for (int i = 0; i < warp_rows; ++i) {
      FASTTTS_UNROLL
      for (int j = 0; j < 4; ++j)
        tanhs[i][j] = hyperbolic_tangent(query[j] + keys[i][j] + located[i][j]);
    }
  }
};

}  // namespace fasttts::detail::location
