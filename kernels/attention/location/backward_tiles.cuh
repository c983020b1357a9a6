// The backward pass of the normalisation, the tanh, the projection and the convolution, a tile at a
// time.
#pragma once

#include "attention/location/partials.cuh"

namespace fasttts::detail::location {

/// A block's row of `Partials::grad_parameters`. Each cell belongs to one thread.
struct ParameterPartials {
  float* cells;
  bool is_unwritten = true;

  FASTTTS_DEVICE void add(int index, float value) const {
    simt::store(cells + index, value + simt::load_if(!is_unwritten, cells + index, 0));
  }
};

struct EnergiesBackward {
  static constexpr int max_threads = TileLayout::max_warps * simt::warp_size;
  static constexpr int min_blocks = 2;

  Job job;
  LocationUpstream<Device> upstream;
  Partials partials;
  Accumulator grad_keys;

  FASTTTS_DEVICE void operator()() const {
    ParameterPartials partial{partials.grad_parameters.address(simt::block_index(), 0)};
    job.stage_filters();
    for (int index = simt::block_index(); index < job.tiles(); index += simt::grid_size()) {
      const Tile tile{job, index};
      if (tile.is_padding()) continue;
      Rows grad_energies;
      normalization_backward(tile, grad_energies);
      tile.stage_patches();
      for (int first = 0; first < job.channels; first += job.layout.slab) {
        job.stage_projection(first);
        simt::sync_block();
        if (first == 0) tile.convolve();
        for (int pass = 0; pass < job.slab_size(first); pass += pass_channels)
          tanh_backward(tile, first, pass + simt::lane_index(), grad_energies);
        simt::sync_block();
        sum_over_tokens(tile, first, partial);
        projection_backward(tile, first, partial);
        simt::sync_block();
      }
      convolution_backward(tile, partial);
      partial.is_unwritten = false;
    }
    if (!partial.is_unwritten) return;
    for (int i = simt::thread_index(); i < partials.parameters(); i += simt::block_size())
      partial.add(i, 0);
  }

  /// Its barriers also separate this tile's use of shared memory from the previous tile's.
  FASTTTS_DEVICE void normalization_backward(const Tile& tile, Rows& grad_energies) const {
    const auto weight = [&](int token) {
      return simt::load(upstream.weights.address(tile.item, token));
    };
    const auto grad = [&](int token) {
      return simt::load(partials.grad_weights.address(tile.item, token));
    };
    float mean = 0;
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

  FASTTTS_DEVICE void tanh_backward(const Tile& tile, int first, int column,
                                    const Rows& grad_energies) const {
    Rows totals[pass_groups];
    FASTTTS_UNROLL
    for (int g = 0; g < pass_groups; ++g)
      grad_keys.load(tile.run(first + column + g * simt::warp_size), totals[g]);
    Rows tanhs[pass_groups];
    float v[pass_groups];
    tile.activate(first, column, tanhs, v);
    FASTTTS_UNROLL
    for (int g = 0; g < pass_groups; ++g) {
      const int own = column + g * simt::warp_size;
      float grad_v = 0;
      FASTTTS_UNROLL
      for (int i = 0; i < warp_rows; ++i) {
        const float grad_argument = grad_energies[i] * v[g] * (1 - tanhs[g][i] * tanhs[g][i]);
        simt::store(job.layout.grad_arguments.at(tile.row + i, own), grad_argument);
        totals[g][i] += grad_argument;
        grad_v += grad_energies[i] * tanhs[g][i];
      }
      simt::store(job.layout.grad_v.at(tile.row / warp_rows, own), grad_v);
      store_run(grad_keys.after, tile.run(first + own), totals[g]);
    }
  }

  /// The gradients of the query and of v.
  FASTTTS_DEVICE void sum_over_tokens(const Tile& tile, int first,
                                      const ParameterPartials& partial) const {
    const TileLayout& layout = job.layout;
    const int column = simt::thread_index();
    if (column >= layout.slab || first + column >= job.channels) return;
    const auto sum = [&](SharedMatrix<> matrix, int rows) {
      float total = 0;
      for (int row = 0; row < rows; ++row) total += simt::load(matrix.at(row, column));
      return total;
    };
    simt::store(partials.grad_query.address(tile.index, first + column),
                sum(layout.grad_arguments, layout.tokens()));
    partial.add(first + column, sum(layout.grad_v, layout.warps));
  }

  FASTTTS_DEVICE void projection_backward(const Tile& tile, int first,
                                          const ParameterPartials& partial) const {
    const TileLayout& layout = job.layout;
    const int channels = simt::min(job.channels - first, layout.slab);
    each_of_product(layout.grad_arguments, tile.row, layout.projection, layout.depth,
                    round_up(channels, 4), [&](int token, int feature, float value) {
                      float* cell = layout.grad_features.at(token, feature);
                      simt::store(cell, value + simt::load_if(first > 0, cell, 0));
                    });
    for (int row = tile.row; row < channels; row += layout.tokens()) {
      each_of_product(layout.grad_arguments.transposed(), row, layout.features, job.features,
                      layout.tokens(), [&](int channel, int feature, float value) {
                        const int cell = (first + channel) * job.features + feature;
                        if (channel < channels)
                          partial.add(partials.projection_offset + cell, value);
                      });
    }
  }

  FASTTTS_DEVICE void convolution_backward(const Tile& tile,
                                           const ParameterPartials& partial) const {
    const TileLayout& layout = job.layout;
    for (int row = tile.row; row < layout.depth; row += layout.tokens()) {
      each_of_product(layout.grad_features.transposed(), row, layout.patches, layout.taps,
                      layout.tokens(), [&](int feature, int tap, float value) {
                        const int filter = feature * job.histories + tap / layout.width;
                        const int k = tap % layout.width;
                        if (feature < job.features && k < job.width)
                          partial.add(partials.filters_offset + filter * job.width + k, value);
                      });
    }
    simt::sync_block();

    // The patches are overwritten by their gradients. The gradient of one token of the history is
    // the sum along a diagonal of those.
    each_of_product(layout.grad_features, tile.row, layout.filters, layout.taps, layout.depth,
                    [&](int token, int tap, float value) {
                      simt::store(layout.patches.at(token, tap), value);
                    });
    simt::sync_block();
    const int reach = layout.tokens() + job.width - 1;
    const int padded = round_up(reach, simt::warp_size);
    for (int i = simt::thread_index(); i < job.histories * padded; i += simt::block_size()) {
      const int h = i / padded;
      const int place = i % padded;
      float sum = 0;
      for (int token = 0; token < layout.tokens(); ++token) {
        const int k = place - token;
        const bool wanted = k >= 0 && k < job.width;
        sum +=
            simt::load_if(wanted, layout.patches.at(token, wanted ? h * layout.width + k : 0), 0);
      }
      if (place < reach) simt::store(partials.grad_history.address(tile.index, h, place), sum);
    }
  }
};

}  // namespace fasttts::detail::location
