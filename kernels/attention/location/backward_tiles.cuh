// The backward pass of the normalisation, the tanh, the projection and the convolution, a tile at a
// time.
#pragma once

#include "attention/location/partials.cuh"

namespace fasttts::detail::location {

/// Adds to four cells that belong to this thread. Unless it `adds`, they hold nothing yet.
FASTTTS_DEVICE void accumulate(bool adds, Four* cells, Four values) {
  const Four before = simt::load_if(adds, cells, Four{});
  FASTTTS_UNROLL
  for (int j = 0; j < 4; ++j) values[j] += before[j];
  simt::store(cells, values);
}

/// A block's row of `Partials::grad_parameters`.
struct ParameterPartials {
  float* cells;
  bool is_unwritten = true;

  FASTTTS_DEVICE void add(int index, const Four& values) const {
    accumulate(!is_unwritten, simt::as_pack<4>(cells + index), values);
  }
};

struct EnergiesBackward {
  static constexpr int max_threads = TileLayout::max_warps * simt::warp_size;
  static constexpr int min_blocks = 2;

  Job job;
  LocationUpstream<Device> upstream;
  Partials partials;
  Accumulator grad_keys;  ///< [B,A,T]

  FASTTTS_DEVICE void operator()() const {
    ParameterPartials partial{partials.grad_parameters.address(simt::block_index(), 0)};
    job.stage_filters();
    for (int index = simt::block_index(); index < job.tiles(); index += simt::grid_size()) {
      const Tile tile{job, index};
      if (tile.is_padding()) continue;
      Four grad_energies;
      normalization_backward(tile, grad_energies);
      tile.stage_patches();
      for (int first = 0; first < job.channels; first += job.layout.slab) {
        job.stage_projection(first);
        simt::sync_block();
        if (first == 0) tile.convolve();
        tanh_backward(tile, tile.channels(first), grad_energies);
        simt::sync_block();
        sum_over_tokens(tile, first, partial);
        projection_backward(first, partial);
        simt::sync_block();
      }
      if (job.layout.is_compact) {
        job.stage_filters();
        tile.stage_patches();
        simt::sync_block();
      }
      convolution_backward(partial);
      sum_diagonals(tile);
      partial.is_unwritten = false;
    }
    if (!partial.is_unwritten) return;
    for (int i = 4 * simt::thread_index(); i < partials.parameters(); i += 4 * simt::block_size())
      partial.add(i, {});
  }

  /// Its barriers also separate this tile's use of shared memory from the previous tile's.
  FASTTTS_DEVICE void normalization_backward(const Tile& tile, Four& grad_energies) const {
    const auto weight = [&](int token) {
      return simt::load(upstream.weights.address(tile.item, token));
    };
    const auto grad = [&](int token) {
      return simt::load(partials.grad_weights.address(tile.item, token));
    };
    float mean = 0;
    FASTTTS_ROLLED
    for (int token = simt::thread_index(); token < tile.length; token += simt::block_size())
      mean += weight(token) * grad(token);
    mean = block_sum(mean);
    const float saved = simt::load(upstream.saved.address(tile.item));
    FASTTTS_UNROLL
    for (int i = 0; i < warp_rows; ++i) {
      const int token = tile.first + tile.row + i;
      const float own = token < tile.length ? weight(token) : 0;
      grad_energies[i] = token < tile.length ? own * (grad(token) - mean) * (1 - own * saved) : 0;
    }
  }

  FASTTTS_DEVICE void tanh_backward(const Tile& tile, Run own, const Four& grad_energies) const {
    Square tanhs;
    Four v;
    tile.activate(own, tanhs, v);
    Square totals;
    FASTTTS_UNROLL
    for (int i = 0; i < warp_rows; ++i) grad_keys.load(tile.of_token(own, i), totals[i].values);
    if (simt::lane_index() >= own.step) return;
    FASTTTS_UNROLL
    for (int j = 0; j < 4; ++j) {
      const int column = simt::lane_index() + j * own.step;
      float grad_v = 0;
      FASTTTS_UNROLL
      for (int i = 0; i < warp_rows; ++i) {
        const float grad_argument = grad_energies[i] * v[j] * (1 - tanhs[i][j] * tanhs[i][j]);
        simt::store(job.layout.grad_arguments.at(tile.row + i, column), grad_argument);
        totals[i][j] += grad_argument;
        grad_v += grad_energies[i] * tanhs[i][j];
      }
      simt::store(job.layout.grad_v.at(tile.row / warp_rows, column), grad_v);
    }
    FASTTTS_UNROLL
    for (int i = 0; i < warp_rows; ++i)
      store_run(grad_keys.after, tile.of_token(own, i), totals[i].values);
  }

  /// The gradients of the query and of v. They fall to the last two warps, which have the least of
  /// the products that follow.
  FASTTTS_DEVICE void sum_over_tokens(const Tile& tile, int first,
                                      const ParameterPartials& partial) const {
    const TileLayout& layout = job.layout;
    const int from_last = layout.warps - 1 - tile.row / warp_rows;
    const int column = 4 * simt::lane_index();
    if (from_last > 1 || column >= layout.slab || first + column >= job.channels) return;
    const auto sum = [&](SharedMatrix<> matrix, int rows) {
      Four total{};
      for (int row = 0; row < rows; ++row) {
        const Four values = simt::load(matrix.four_at(row, column));
        FASTTTS_UNROLL
        for (int j = 0; j < 4; ++j) total[j] += values[j];
      }
      return total;
    };
    if (from_last == 1) return partial.add(first + column, sum(layout.grad_v, layout.warps));
    simt::store(simt::as_pack<4>(partials.grad_query.address(tile.index, first + column)),
                sum(layout.grad_arguments, layout.tokens()));
  }

  FASTTTS_DEVICE void projection_backward(int first, const ParameterPartials& partial) const {
    const TileLayout& layout = job.layout;
    const int channels = simt::min(round_up(job.channels - first, 4), layout.slab);
    each_of_product<2>(
        layout.grad_arguments, layout.projection, {layout.tokens(), layout.depth, channels},
        simt::thread_index(), [&](int token, int feature, const Four& values) {
          accumulate(first > 0, layout.grad_features.four_at(token, feature), values);
        });
    const int start = partials.projection_offset + first * layout.depth;
    each_of_product<4>(layout.grad_arguments.transposed(), layout.features,
                       {channels, layout.depth, layout.tokens()}, simt::thread_index(),
                       [&](int channel, int feature, const Four& values) {
                         partial.add(start + channel * layout.depth + feature, values);
                       });
  }

  /// The two products start in different halves of the block.
  FASTTTS_DEVICE void convolution_backward(const ParameterPartials& partial) const {
    const TileLayout& layout = job.layout;
    each_of_product<4>(layout.grad_features.transposed(), layout.patches,
                       {layout.depth, layout.taps, layout.tokens()}, simt::thread_index(),
                       [&](int feature, int tap, const Four& values) {
                         partial.add(partials.filters_offset + feature * layout.taps + tap, values);
                       });
    each_of_product<4>(
        layout.grad_features, layout.filters, {layout.tokens(), layout.taps, layout.depth},
        simt::thread_index() ^ simt::block_size() / 2, [&](int token, int tap, const Four& values) {
          simt::store(layout.grad_patches.four_at(token, tap), values);
        });
    simt::sync_block();
  }

  /// The gradient of one token of the history is a sum along a diagonal of the patches' gradients.
  FASTTTS_DEVICE void sum_diagonals(const Tile& tile) const {
    const TileLayout& layout = job.layout;
    const int reach = layout.tokens() + job.width - 1;
    const int padded = round_up(reach, simt::warp_size);
    for (int i = simt::thread_index(); i < job.histories * padded; i += simt::block_size()) {
      const int h = i / padded;
      const int place = i % padded;
      float sum = 0;
      for (int token = 0; token < layout.tokens(); ++token) {
        const int k = place - token;
        const bool wanted = static_cast<unsigned>(k) < static_cast<unsigned>(job.width);
        sum += simt::load_if(wanted, layout.grad_patches.at(token, h * layout.width + k), 0);
      }
      if (place < reach) simt::store(partials.grad_history.address(tile.index, h, place), sum);
    }
  }
};

}  // namespace fasttts::detail::location
