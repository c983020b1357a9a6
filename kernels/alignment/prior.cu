// The beta-binomial prior, one frame for each lane. Its log-probabilities are running sums of the
// logs of ratios: a difference of lgammas would lose four digits in float32.
#include "fasttts/alignment/prior.hpp"

#include "alignment/item_size.cuh"
#include "core/runs.cuh"
#include "simt/launch.cuh"

namespace fasttts::detail {

/// Kahan's summation, since the sum passes through values far larger than those that matter.
struct LogSum {
  float sum = 0;
  float excess = 0;

  FASTTTS_DEVICE void add(float numerator, float denominator) {
    const float term = logf(numerator / denominator) - excess;
    const float next = sum + term;
    excess = (next - sum) - term;
    sum = next;
  }
};

/// A block is one warp, so that a small batch still spreads over the whole GPU.
struct BetaBinomial {
  static constexpr int side = simt::warp_size;
  static constexpr int max_threads = side;
  static constexpr int min_blocks = 8;
  static constexpr int pitch = side + 1;

  PriorProblem<Device> problem;
  int tiles_per_item;
  RealOutput<3, Device> lines;  ///< The prior, with its contiguous axis last
  bool frames_last;

  FASTTTS_DEVICE void operator()() const {
    const int item = simt::block_index() / tiles_per_item;
    const int first_frame = simt::block_index() % tiles_per_item * side;
    const int frame = first_frame + simt::lane_index();
    const ItemSize size = size_of(problem.ragged, item);
    report(problem.status, {item, frame, 0, 1, 0}, size.status);

    const int tokens = frame < size.frames ? size.tokens : 0;
    const int trials = problem.trials(tokens);
    const float alpha = problem.options.scale * static_cast<float>(frame + 1);
    const float beta = problem.options.scale * static_cast<float>(size.frames - frame);
    LogSum log_pmf;
    for (int j = 0; j < trials; ++j) {
      const float failures = beta + static_cast<float>(j);
      log_pmf.add(failures, alpha + failures);
    }

    auto* square = reinterpret_cast<float*>(simt::shared_memory());
    for (int first = 0; first < problem.ragged.tokens(); first += side) {
      for (int k = first; k < first + side; ++k) {
        if (k > 0 && k < tokens) {
          log_pmf.add(static_cast<float>(trials - k + 1) * (alpha + static_cast<float>(k - 1)),
                      static_cast<float>(k) * (beta + static_cast<float>(trials - k)));
        }
        const float value = problem.options.log ? log_pmf.sum : expf(log_pmf.sum);
        simt::store(square + simt::lane_index() * pitch + (k - first), k < tokens ? value : 0);
      }
      simt::sync_warp();
      write(square, item, first_frame, first);
      simt::sync_warp();
    }
  }

  FASTTTS_DEVICE void write(const float* square, int item, int first_frame, int first_token) const {
    const int lane = simt::lane_index();
    float values[side];
    FASTTTS_UNROLL
    for (int i = 0; i < side; ++i)
      values[i] = simt::load(square + (frames_last ? lane * pitch + i : i * pitch + lane));
    const Run run{item, frames_last ? first_token : first_frame,
                  (frames_last ? first_frame : first_token) + lane, 1, side};
    store_run(lines,
              run.before(static_cast<int>(lines.extent(1))).only_if(run.column < lines.extent(2)),
              values);
  }
};

void write_prior(Cuda where, const PriorProblem<Device>& problem) {
  const NvtxRange range("fasttts::beta_binomial_prior");
  using Kernel = BetaBinomial;
  const int tiles = simt::max(ceil_div(problem.ragged.frames(), Kernel::side), 1);
  const bool frames_last = rows_are_adjacent(problem.prior);
  simt::launch(
      "beta_binomial_prior", where,
      {problem.ragged.batch() * tiles, Kernel::side, Kernel::side * Kernel::pitch * sizeof(float)},
      Kernel{problem, tiles, problem.prior.transposed(1, frames_last ? 2 : 1), frames_last});
}

}  // namespace fasttts::detail
