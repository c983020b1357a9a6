#include <fasttts/spectrogram.hpp>

#include "native/compare.hpp"
#include "reference/mel.hpp"

namespace bench {
namespace {

using test::Layout;

/// 32 clips under the `vits` recipe. In a ragged batch they have from 60% to all of the samples.
void mel(benchmark::State& state, int samples, Layout layout, bool ragged) {
  constexpr int batch = 32;
  test::Random random(0);
  Buffer<float, 2> audio({batch, samples});
  for (std::int64_t i = 0; i < audio.host.memory().size(); ++i) {
    audio.host.memory()(i) = random.real(-1, 1);
  }
  Buffer<std::int32_t, 1> lengths({batch});
  for (int item = 0; item < batch; ++item) {
    lengths.host(item) = ragged && item > 0 ? random.integer(samples / 10 * 6, samples) : samples;
  }
  audio.upload();
  lengths.upload();

  const fasttts::MelPlan plan(where, fasttts::MelOptions::recipe("vits"));
  Buffer<float, 3> out({batch, plan.options().n_mels, plan.frames(samples)}, layout);
  fasttts::Array<std::byte, 1, Space> workspace(
      {fasttts::mel_workspace_bytes(where, plan, audio.host.shape())});
  const auto transform = [&] {
    fasttts::mel_spectrogram(where, plan, audio.view(), lengths.view(), {out.view()},
                             workspace.view());
  };

  transform();
  out.download();
  std::int64_t frames = 0;
  for (int item = 0; item < batch; ++item) {
    const float* clip = &audio.host(item, 0);
    const Eigen::MatrixXd expected =
        reference::features({clip, clip + lengths.host(item)}, plan.options()).mel;
    for (int frame = 0; frame < expected.cols(); ++frame, ++frames) {
      for (int band = 0; band < expected.rows(); ++band) {
        require(std::abs(out.host(item, band, frame) - expected(band, frame)) <= 2e-3);
      }
    }
  }
  time_against_sum(state, transform, audio.memory);
  state.counters["frames"] = {static_cast<double>(frames),
                              benchmark::Counter::kIsIterationInvariantRate};
}

BENCHMARK_CAPTURE(mel, BMF_32x6s, 132300, Layout::dense, false)->Apply(settings);
BENCHMARK_CAPTURE(mel, BFM_32x6s, 132300, Layout::transposed, false)->Apply(settings);
BENCHMARK_CAPTURE(mel, BMF_ragged_32x1001, 1001 * 256 + 1, Layout::dense, true)->Apply(settings);

}  // namespace
}  // namespace bench
