// Everything that the Gaussian scores need before their product, in one launch. Blocks take three
// roles: the frames' columns, the tokens' columns, and the matrix that the product starts from.
// detail/gaussian.hpp describes the columns. Those of padding are zero, and so are their scores.
#pragma once

#include <cstring>

#include "alignment/item_size.cuh"
#include "core/columns.cuh"
#include "fasttts/alignment/detail/gaussian.hpp"
#include "fasttts/core/detail/random.hpp"

namespace fasttts::detail {

/// The Box-Muller transform.
FASTTTS_DEVICE float normal_noise(WordPair key, int frame, int token) {
  const WordPair words =
      threefry(key, {static_cast<std::uint32_t>(token), static_cast<std::uint32_t>(frame)});
  float sine = 0;
  float cosine = 0;
  simt::sincospi(2 * unit_interval(words.second), &sine, &cosine);
  return simt::approximate_sqrt(-2 * logf(unit_interval(words.first))) * cosine;
}

/// The rows that a column gains for scores in TF32. See `finish_column`.
constexpr int remainder_rows(const GaussianProblem<Device>& problem) {
  return problem.unit_variance() ? 2 : 1;
}

/// The part of `value` that TF32 holds exactly.
FASTTTS_DEVICE float leading_bits(float value) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  bits &= ~0x1fffU;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

struct PrepareGaussians {
  static constexpr int max_threads = ColumnTiling::threads;
  static constexpr int min_blocks = 3;
  static constexpr int run_size = ColumnTiling::run_size;
  static_assert(ColumnTiling::threads == Tiling::threads);

  GaussianProblem<Device> problem;
  DeviceView<float, 3> frame_columns;  ///< [B,depth,F]
  DeviceView<float, 3> token_columns;  ///< [B,depth,T]
  DeviceView<float, 3> cells;          ///< [B,F,T]: gets the problem's terms, with zero padding
  DeviceView<Status, 1> status;
  ColumnTiling frame_tiling;
  ColumnTiling token_tiling;
  Tiling cell_tiling;
  int first_token_block;
  int first_cell_block;

  FASTTTS_DEVICE void operator()() const {
    const int block = simt::block_index();
    if (block < first_token_block) {
      prepare_frames(frame_tiling.run(block));
    } else if (block < first_cell_block) {
      prepare_tokens(token_tiling.run(block - first_token_block));
    } else {
      prepare_cells(cell_tiling.run(block - first_cell_block));
    }
  }

  FASTTTS_DEVICE void prepare_frames(Run first) const {
    const ItemSize size = size_of(problem.ragged, first.item);
    const bool valid = first.column < size.frames;
    first = first.only_if(first.column < problem.ragged.frames());
    report(status, first, size.status);
    float sum = 0;
    for (Run pass = first; pass.row < problem.channels();
         pass = pass.below(ColumnTiling::rows_per_pass)) {
      const Run run = pass.before(problem.channels());
      float values[run_size];
      load_run(problem.frames, run.only_if(valid), values);
      store_run(frame_columns, run, values);
      FASTTTS_UNROLL
      for (float& value : values) sum += value *= value;
      if (!problem.unit_variance())
        store_run(frame_columns, run.below(problem.square_row(0)), values);
    }
    finish_column(frame_columns, first, ColumnTiling::sum(first, sum), valid ? 1 : 0, true);
  }

  FASTTTS_DEVICE void prepare_tokens(Run first) const {
    const bool valid = first.column < size_of(problem.ragged, first.item).tokens;
    first = first.only_if(first.column < problem.ragged.tokens());
    float bias = 0;
    for (Run pass = first; pass.row < problem.channels();
         pass = pass.below(ColumnTiling::rows_per_pass)) {
      const Run run = pass.before(problem.channels());
      float means[run_size];
      float log_stds[run_size];
      load_run(problem.mean, run.only_if(valid), means);
      load_run(problem.log_std, run.only_if(valid && !problem.unit_variance()), log_stds);
      FASTTTS_UNROLL
      for (int i = 0; i < run_size; ++i) {
        const float precision = valid ? expf(-2 * log_stds[i]) : 0;
        if (valid && i < run.count)
          bias -= log_stds[i] + half_ln_two_pi + means[i] * means[i] * precision / 2;
        means[i] *= precision;
        log_stds[i] = -precision / 2;
      }
      store_run(token_columns, run, means);
      if (!problem.unit_variance())
        store_run(token_columns, run.below(problem.square_row(0)), log_stds);
    }
    finish_column(token_columns, first, ColumnTiling::sum(first, bias), valid ? -0.5F : 0, false);
  }

  /// Writes the rows of which a column has only one: its own sum over the channels, and the factor
  /// for the other side's sum.
  ///
  /// A sum is some hundreds, so TF32 would round it by more than all the other rows together. If
  /// the column has the rows for it, the bits that would be lost become a further term.
  FASTTTS_DEVICE void finish_column(DeviceView<float, 3> columns, Run first, float sum,
                                    float factor, bool is_frame) const {
    if (first.row != 0 || first.count == 0) return;
    const auto put = [&](int bias_row, int square_row, bool has_square, float own) {
      simt::store(columns.address(first.item, bias_row, first.column), is_frame ? factor : own);
      if (has_square)
        simt::store(columns.address(first.item, square_row, first.column), is_frame ? own : factor);
    };
    const bool splits = columns.extent(1) > problem.depth();
    const float leading = splits ? leading_bits(sum) : sum;
    put(problem.bias_row(), problem.square_row(0), problem.unit_variance(), leading);
    if (splits) put(problem.depth(), problem.depth() + 1, problem.unit_variance(), sum - leading);
  }

  FASTTTS_DEVICE void prepare_cells(Run run) const {
    const ItemSize size = size_of(problem.ragged, run.item);
    const Run valid = run.before(size.frames).only_if(run.column < size.tokens);
    float values[Tiling::run_size];
    load_run(problem.terms.prior, valid.only_if(problem.has_prior()), values);
    if (problem.has_noise()) {
      const float scale = problem.terms.noise_scale.visit(
          [](auto view) { return simt::to_float(simt::load(view.data())); });
      const WordPair key = item_key(load_integer(problem.terms.noise_seed, 0), run.item);
      FASTTTS_UNROLL
      for (int i = 0; i < Tiling::run_size; ++i) {
        if (i < valid.count)
          values[i] += scale * normal_noise(key, run.row + i * run.step, run.column);
      }
    }
    store_run(cells, run, values);
  }
};

}  // namespace fasttts::detail
