// A tile of one item's tokens, four to a warp, and the tanh that both passes find for it.
#pragma once

#include "attention/location/elements.cuh"
#include "attention/location/product.cuh"
#include "core/block_reduce.cuh"
#include "core/runtime.hpp"

namespace fasttts::detail::location {

/// A warp finds the tanh of this many channels at a time.
inline constexpr int pass_groups = 2;
inline constexpr int pass_channels = pass_groups * simt::warp_size;

/// Matrices are padded with zeros to multiples of four, and so is each history's part of a patch.
struct TileLayout {
  static constexpr int max_warps = 8;

  int warps;
  int tiles_per_item;
  int depth;  ///< C, padded
  int width;  ///< K, padded
  int taps;   ///< H * width
  int slab;   ///< The channels whose rows of the projection are in shared memory together

  SharedMatrix<> filters;         ///< [depth,taps]
  SharedMatrix<> projection;      ///< [slab,depth]
  SharedMatrix<> patches;         ///< [tokens,taps]: the history around each token
  SharedMatrix<> features;        ///< [tokens,depth]
  SharedMatrix<> grad_features;   ///< [tokens,depth]
  SharedMatrix<> grad_arguments;  ///< [tokens,slab]: the gradient of what the tanh is given
  SharedMatrix<> grad_v;          ///< [warps,slab]
  std::int64_t forward_bytes;
  std::int64_t backward_bytes;

  TileLayout(const Problem& problem, int warp_count)
      : warps(warp_count),
        tiles_per_item(ceil_div(problem.tokens, tokens())),
        depth(round_up(problem.features, 4)),
        width(round_up(problem.width, 4)),
        taps(problem.histories * width),
        slab(depth <= 32 ? 2 * pass_channels : pass_channels) {
    simt::SharedLayout shared;
    const auto take = [&](int rows, int pitch) {
      return SharedMatrix<>{shared.take<float>(rows * pitch), pitch};
    };
    shared.take<std::byte>(block_reduce_bytes);
    filters = take(depth, taps + 1);
    projection = take(slab, depth + 1);
    patches = take(tokens(), taps);
    features = take(tokens(), depth);
    forward_bytes = shared.bytes();
    grad_features = take(tokens(), depth);
    grad_arguments = take(tokens(), slab);
    grad_v = take(warps, slab);
    backward_bytes = shared.bytes();
  }

  /// Large tiles stage the parameters half as often, but small ones spread a small batch over more
  /// of the GPU.
  static TileLayout choose(const Problem& problem, const DeviceLimits& limits) {
    const TileLayout large(problem, max_warps);
    const bool suits = problem.batch * large.tiles_per_item >= limits.multiprocessors &&
                       large.backward_bytes <= limits.shared_bytes_per_block;
    return suits ? large : TileLayout(problem, max_warps / 2);
  }

  constexpr int tokens() const { return warps * warp_rows; }
  constexpr int threads() const { return warps * simt::warp_size; }
};

/// The tanh to within 4e-7, in two special-function instructions.
FASTTTS_DEVICE float hyperbolic_tangent(float x) {
  return 1 - 2 * simt::approximate_reciprocal(1 + simt::approximate_exp2(2 * log2_e * x));
}

/// The block copies a matrix of `from`, starting at row `top`, to the `rows` and `columns` of `to`
/// that start at column `left`. What `from` lacks is zero.
FASTTTS_DEVICE void stage(const RealInput<3, Device>& from, int matrix, int top, SharedMatrix<> to,
                          int left, int rows, int columns) {
  constexpr int size = 16;
  const int warps = simt::block_size() / simt::warp_size;
  for (int row = simt::thread_index() / simt::warp_size; row < rows; row += size * warps) {
    for (int column = simt::lane_index(); column < columns; column += simt::warp_size) {
      const int end = simt::min(static_cast<int>(from.extent(1)), top + rows);
      float values[size];
      load_run(
          from,
          Run{matrix, top + row, column, warps, size}.before(end).only_if(column < from.extent(2)),
          values);
      FASTTTS_UNROLL
      for (int i = 0; i < size; ++i) {
        if (row + i * warps < rows) simt::store(to.at(row + i * warps, left + column), values[i]);
      }
    }
  }
}

/// The problem, with its parameters as batches of matrices.
struct Job : Problem {
  TileLayout layout;
  RealInput<3, Device> filters_by_history;  ///< [H,C,K]
  RealInput<3, Device> projections;         ///< [1,A,C]

  Job(const Problem& problem, const DeviceLimits& limits)
      : Problem(problem),
        layout(TileLayout::choose(problem, limits)),
        filters_by_history(filters.transposed(0, 1)),
        projections(as_batch(projection)) {}

  constexpr std::int64_t tiles() const { return batch * layout.tiles_per_item; }

  FASTTTS_DEVICE void stage_filters() const {
    for (int h = 0; h < histories; ++h)
      stage(filters_by_history, h, 0, layout.filters, h * layout.width, layout.depth, layout.width);
  }

  FASTTTS_DEVICE void stage_projection(int first_channel) const {
    stage(projections, 0, first_channel, layout.projection, 0, layout.slab, layout.depth);
  }

  /// The channels of a slab, in whole passes.
  constexpr int slab_size(int first_channel) const {
    return simt::min(round_up(channels - first_channel, pass_channels), layout.slab);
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

  /// One channel of this warp's valid tokens.
  FASTTTS_DEVICE Run run(int channel) const {
    return Run{item, first + row, channel, 1, warp_rows}.before(length).only_if(channel <
                                                                                job.channels);
  }

  template <class T>
  FASTTTS_DEVICE void stage_patches(DeviceView<const T, 3> history) const {
    const TileLayout& layout = job.layout;
    for (int tap = simt::lane_index(); tap < layout.taps; tap += simt::warp_size) {
      const int k = tap % layout.width;
      T values[warp_rows];
      FASTTTS_UNROLL
      for (int i = 0; i < warp_rows; ++i) {
        const int token = first + row + i + k - job.width / 2;
        const bool wanted = k < job.width && token >= 0 && token < length;
        values[i] = simt::load_if(
            wanted, history.address(item, tap / layout.width, wanted ? token : 0), T{});
      }
      FASTTTS_UNROLL
      for (int i = 0; i < warp_rows; ++i)
        simt::store(layout.patches.at(row + i, tap), simt::to_float(values[i]));
    }
  }

  FASTTTS_DEVICE void stage_patches() const {
    job.history.visit([this](auto history) { this->stage_patches(history); });
  }

  /// From this warp's patches to its features.
  FASTTTS_DEVICE void convolve() const {
    const TileLayout& layout = job.layout;
    each_of_product(layout.patches, row, layout.filters.transposed(), layout.depth, layout.taps,
                    [&](int token, int feature, float value) {
                      simt::store(layout.features.at(token, feature), value);
                    });
    simt::sync_warp();
  }

  /// The tanh of this warp's tokens, and v, for the channels `first_channel + column + 32 * g`.
  /// Padding has finite values, and a v of zero.
  FASTTTS_DEVICE void activate(int first_channel, int column, Rows (&tanhs)[pass_groups],
                               float (&v)[pass_groups]) const {
    // The loads are in flight during the product.
    Rows keys[pass_groups];
    float query[pass_groups];
    FASTTTS_UNROLL
    for (int g = 0; g < pass_groups; ++g) {
      const int channel = first_channel + column + g * simt::warp_size;
      load_run(job.keys, run(channel), keys[g]);
      query[g] = load_real(channel < job.channels, job.query, item, channel);
      v[g] = load_real(channel < job.channels, job.v, channel);
    }
    Rows located[pass_groups] = {};
    multiply_add(located, job.layout.features, row, job.layout.projection.transposed(), column,
                 job.layout.depth);
    FASTTTS_UNROLL
    for (int g = 0; g < pass_groups; ++g) {
      FASTTTS_UNROLL
      for (int i = 0; i < warp_rows; ++i)
        tanhs[g][i] = hyperbolic_tangent(query[g] + keys[g][i] + located[g][i]);
    }
  }
};

}  // namespace fasttts::detail::location
