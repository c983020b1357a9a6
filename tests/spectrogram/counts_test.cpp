// What the spectrogram costs a GPU, as far as counting can tell.
#include "support/counts.hpp"
#include "spectrogram/feature_batch.hpp"

namespace test {
namespace {

/// The floor reads each sample of each clip once, and writes each output once.
template <class Sample>
void count_mel(const char* name, int samples, const std::vector<std::int64_t>& lengths,
               Layout layout) {
  Random random(0);
  AudioBatch<Sample> batch(MelOptions::recipe("vits"), samples, lengths, Layout::dense, layout);
  batch.fill(random);
  emulator::LaunchReport report;
  batch.transform(one_launch(report));
  batch.expect(batch.size() - 1);

  auto floor = static_cast<double>(batch.mel.view().size() * sizeof(float));
  for (const std::int64_t length : lengths) floor += static_cast<double>(length * sizeof(Sample));
  const double traffic = static_cast<double>(report.global_bytes()) / floor;
  MESSAGE(std::string(name), ": traffic is ", traffic, " times the floor");
  CHECK(traffic <= 1.5);
  CHECK(report.conflicts_in("fft.cuh") == 0);
  CHECK(report.nvtx_range == "fasttts::mel_spectrogram");
  CHECK(ran(report, "MelForward<fasttts::detail::WarpFft<1024>"));
}

TEST_CASE("mel: counts for 32 clips of 6 s" * doctest::test_suite("counts")) {
  const std::vector<std::int64_t> lengths(32, 132300);
  count_mel<float>("float to [B,mels,F]", 132300, lengths, Layout::dense);
  count_mel<std::int16_t>("int16 to [B,F,mels]", 132300, lengths, Layout::transposed);
}

TEST_CASE("mel: counts, ragged at 1001 frames" * doctest::test_suite("counts")) {
  Random random(0);
  constexpr int samples = 1001 * 256 + 1;
  std::vector<std::int64_t> lengths(16, samples);
  for (int item = 1; item < 16; ++item) lengths[item] = random.integer(samples * 6 / 10, samples);
  count_mel<float>("ragged float to [B,mels,F]", samples, lengths, Layout::dense);
}

TEST_CASE("mel: launches, forward and backward") {
  const auto launches = [](const std::vector<std::string>& kernels) -> Watcher {
    return [kernels](const std::function<void()>& call) {
      const std::vector<emulator::LaunchReport> found = launches_of(call);
      REQUIRE(found.size() == kernels.size());
      for (std::size_t i = 0; i < found.size(); ++i) CHECK(ran(found[i], kernels[i]));
    };
  };
  Random random(0);
  FeatureBatch vits(random, MelOptions::recipe("vits"), {8192});
  vits.forward(launches({"MelForward<fasttts::detail::WarpFft<1024>"}));
  vits.backward(launches({"MelBackward<fasttts::detail::WarpFft<1024>"}));
  FeatureBatch whisper(random, MelOptions::recipe("whisper"), {2000});
  whisper.forward(launches({"MelForward<fasttts::detail::WarpFft<400>", "PassOverClips<false>"}));
  whisper.backward(launches({"PassOverClips<true>", "MelBackward<fasttts::detail::WarpFft<400>"}));
  MelOptions other_size;
  other_size.n_fft = 384;
  FeatureBatch general(random, other_size, {2000});
  general.forward(launches({"MelForward<fasttts::detail::BlockFft"}));
  general.backward(launches({"MelBackward<fasttts::detail::BlockFft"}));
}

TEST_CASE("mel: each fast size has its own FFT, with no bank conflicts in either pass") {
  for (const int n_fft : {32, 64, 128, 256, 400, 512, 800, 1024, 1200, 1280, 2048, 4096}) {
    CAPTURE(n_fft);
    MelOptions options;
    options.n_fft = n_fft;
    options.hop_length = n_fft / 4;
    Random random(0);
    FeatureBatch batch(random, options, {std::int64_t{8} * n_fft});
    batch.weighted = {true, false, false, false};
    emulator::LaunchReport forward;
    emulator::LaunchReport backward;
    batch.transform(one_launch(forward));
    batch.backward(one_launch(backward));
    const std::string fft = "<fasttts::detail::WarpFft<" + std::to_string(n_fft) + ">";
    CHECK(ran(forward, "MelForward" + fft));
    CHECK(ran(backward, "MelBackward" + fft));
    CHECK(forward.conflicts_in("fft.cuh") == 0);
    CHECK(backward.conflicts_in("fft.cuh") == 0);
  }
}

}  // namespace
}  // namespace test
