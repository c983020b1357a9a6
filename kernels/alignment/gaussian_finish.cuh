// The chain rule, from the gradients of the columns to those of the inputs.
#pragma once

#include "alignment/item_size.cuh"
#include "core/runs.cuh"
#include "fasttts/alignment/detail/gaussian.hpp"

namespace fasttts::detail {

struct FinishGaussianGradients {
  static constexpr int max_threads = Tiling::threads;
  static constexpr int min_blocks = 2;
  static constexpr int run_size = Tiling::run_size;

  GaussianProblem<Device> problem;
  DeviceView<float, 3> grad_frame_columns;
  DeviceView<float, 3> grad_token_columns;
  GaussianGradients<Device> out;
  Tiling frame_tiling;
  Tiling token_tiling;
  int first_token_block;

  FASTTTS_DEVICE void operator()() const {
    const int block = simt::block_index();
    const bool is_frame_block = block < first_token_block;
    const Run run =
        is_frame_block ? frame_tiling.run(block) : token_tiling.run(block - first_token_block);
    const ItemSize size = size_of(problem.ragged, run.item);
    if (is_frame_block) {
      finish_frames(run, run.only_if(run.column < size.frames && size.tokens > 0));
    } else {
      finish_tokens(run, run.only_if(run.column < size.tokens && size.frames > 0));
    }
  }

  FASTTTS_DEVICE void finish_frames(Run run, Run valid) const {
    float x[run_size];
    float linear[run_size];
    float square[run_size];
    load_run(problem.frames, valid, x);
    load_run(grad_frame_columns, valid, linear);
    load_run(grad_frame_columns, squares_of(valid), square);
    FASTTTS_UNROLL
    for (int i = 0; i < run_size; ++i) x[i] = fmaf(2 * x[i], square[i], linear[i]);
    store_run(out.frames, run, x);
  }

  FASTTTS_DEVICE void finish_tokens(Run run, Run valid) const {
    float mean[run_size];
    float log_std[run_size];
    float linear[run_size];
    float square[run_size];
    load_run(problem.mean, valid, mean);
    load_run(problem.log_std, valid.only_if(!problem.unit_variance()), log_std);
    load_run(grad_token_columns, valid, linear);
    load_run(grad_token_columns, squares_of(valid), square);
    const float weight =
        valid.count > 0
            ? simt::load(grad_token_columns.address(run.item, problem.bias_row(), run.column))
            : 0;
    FASTTTS_UNROLL
    for (int i = 0; i < run_size; ++i) {
      // Sums over frames of the gradient times x - mean, and times its square.
      const float distance = fmaf(-mean[i], weight, linear[i]);
      const float squared_distance = fmaf(-mean[i], linear[i] + distance, square[i]);
      const float precision = expf(-2 * log_std[i]);
      mean[i] = precision * distance;
      log_std[i] = fmaf(precision, squared_distance, -weight);
    }
    store_run(out.mean, run, mean);
    store_run(out.log_std, run, log_std);
  }

  /// With unit variance every channel has the same row.
  FASTTTS_DEVICE Run squares_of(Run run) const {
    return {run.item, problem.square_row(run.row), run.column,
            problem.unit_variance() ? 0 : run.step, run.count};
  }
};

}  // namespace fasttts::detail
