// Spectral losses: each tile leaves its sums, and one block then adds them up in a fixed order.
#include "fasttts/core/detail/carver.hpp"
#include "fasttts/spectrogram/loss.hpp"

#include "core/block_reduce.cuh"
#include "core/lengths.cuh"
#include "core/runs.cuh"
#include "simt/launch.cuh"

namespace fasttts::detail {

/// A thread's run of both spectrograms. Cells that are not valid are 1 in both.
struct PairRun {
  Run valid;
  float prediction[Tiling::run_size];
  float target[Tiling::run_size];

  FASTTTS_DEVICE PairRun(const SpectrogramPair<Device>& pair, Run run) {
    const std::int64_t frames = pair.prediction.extent(2);
    valid = run.only_if(run.column <
                        valid_frames(length_of(pair.frame_lengths, run.item, frames), frames));
    load_run(pair.prediction, valid, prediction, 1);
    load_run(pair.target, valid, target, 1);
  }
};

FASTTTS_DEVICE LossSums block_sums(LossSums sums) {
  sums.absolute = block_sum(sums.absolute);
  sums.squared = block_sum(sums.squared);
  sums.target_squared = block_sum(sums.target_squared);
  sums.cells = block_sum(sums.cells);
  return sums;
}

struct SumLossTiles {
  static constexpr int max_threads = Tiling::threads;
  static constexpr int min_blocks = 3;

  SpectrogramPair<Device> pair;
  Tiling tiling;
  LossSums* tile_sums;

  FASTTTS_DEVICE void operator()() const {
    const PairRun run(pair, tiling.run(simt::block_index()));
    LossSums sums{};
    FASTTTS_UNROLL
    for (int i = 0; i < Tiling::run_size; ++i) {
      if (i >= run.valid.count) continue;
      const float difference = run.prediction[i] - run.target[i];
      sums.absolute += fabsf(
          pair.kind == SpectralLoss::l1 ? difference : logf(run.prediction[i] / run.target[i]));
      sums.squared += difference * difference;
      sums.target_squared += run.target[i] * run.target[i];
      sums.cells += 1;
    }
    sums = block_sums(sums);
    if (simt::thread_index() == 0) simt::store(tile_sums + simt::block_index(), sums);
  }
};

struct FinishLoss {
  static constexpr int max_threads = 256;
  static constexpr int min_blocks = 1;

  SpectralLoss kind;
  const LossSums* tile_sums;
  std::int64_t tiles;
  DeviceView<float, 1> terms;

  FASTTTS_DEVICE void operator()() const {
    LossSums sums{};
    for (std::int64_t tile = simt::thread_index(); tile < tiles; tile += max_threads) {
      const LossSums more = simt::load(tile_sums + tile);
      sums = {sums.absolute + more.absolute, sums.squared + more.squared,
              sums.target_squared + more.target_squared, sums.cells + more.cells};
    }
    sums = block_sums(sums);
    if (simt::thread_index() != 0) return;
    const LossTerms found = LossTerms::of(kind, sums.absolute, sqrtf(sums.squared),
                                          sqrtf(sums.target_squared), sums.cells);
    FASTTTS_UNROLL
    for (int i = 0; i < 4; ++i) simt::store(terms.address(i), found.values[i]);
  }
};

struct LossBackward {
  static constexpr int max_threads = Tiling::threads;
  static constexpr int min_blocks = 3;

  SpectrogramPair<Device> pair;
  Tiling tiling;
  DeviceView<const float, 1> terms;
  DeviceView<const float, 1> weights;
  RealOutput<3, Device> gradient;

  FASTTTS_DEVICE void operator()() const {
    const Run whole = tiling.run(simt::block_index());
    const PairRun run(pair, whole);
    const auto factor = [&](int loss) {
      const float weight = simt::load(weights.address(loss));
      return weight * simt::load(terms.address(2 + loss));
    };
    const float first = factor(0);
    const float second = factor(1);
    float values[Tiling::run_size];
    FASTTTS_UNROLL
    for (int i = 0; i < Tiling::run_size; ++i) {
      const float difference = run.prediction[i] - run.target[i];
      const float sign = difference > 0 ? 1 : difference < 0 ? -1 : difference;  // NaN stays NaN.
      const float value = pair.kind == SpectralLoss::l1
                              ? sign * first
                              : difference * first +
                                    sign * second * simt::approximate_reciprocal(run.prediction[i]);
      values[i] = i < run.valid.count ? value : 0;
    }
    store_run(gradient, whole, values);
  }
};

std::int64_t spectral_loss_bytes(Cuda /*where*/, const Shape<3>& shape) {
  Carver measure;
  measure.take<LossSums>(shape[0] * simt::max(Tiling(shape[1], shape[2], false).tiles_per_item(),
                                              Tiling(shape[1], shape[2], true).tiles_per_item()));
  return measure.bytes();
}

void compute_loss(Cuda where, const SpectrogramPair<Device>& pair, DeviceView<float, 1> terms,
                  std::byte* workspace) {
  const NvtxRange range("fasttts::spectral_loss");
  const Tiling tiling = Tiling::of(pair.prediction);
  const std::int64_t tiles = pair.prediction.extent(0) * tiling.tiles_per_item();
  auto* sums = Carver(workspace).take<LossSums>(tiles);
  if (tiles > 0)
    simt::launch("spectral_loss", where, {tiles, Tiling::threads, block_reduce_bytes},
                 SumLossTiles{pair, tiling, sums});
  simt::launch("spectral_loss", where, {1, FinishLoss::max_threads, block_reduce_bytes},
               FinishLoss{pair.kind, sums, tiles, terms});
}

void loss_backward(Cuda where, const SpectrogramPair<Device>& pair,
                   DeviceView<const float, 1> terms, DeviceView<const float, 1> weights,
                   RealOutput<3, Device> gradient) {
  const NvtxRange range("fasttts::spectral_loss_backward");
  const Tiling tiling = Tiling::of(gradient);
  simt::launch("spectral_loss_backward", where,
               {gradient.extent(0) * tiling.tiles_per_item(), Tiling::threads},
               LossBackward{pair, tiling, terms, weights, gradient});
}

}  // namespace fasttts::detail
