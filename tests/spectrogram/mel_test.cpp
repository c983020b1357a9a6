#include "spectrogram/batch.hpp"

namespace test {
namespace {

TEST_CASE("mel: the vocoders' recipes, on loud, quiet and silent clips") {
  for (const std::string recipe : {"tacotron2", "hifigan", "vits"}) {
    CAPTURE(recipe);
    Random random(0);
    AudioBatch<float> batch(MelOptions::recipe(recipe), 20001, {20001, 8192, 3000, 4000});
    batch.fill(random);
    // Silence shows the floor, and a very quiet clip shows the epsilon.
    batch.fill(2, [](int) { return 0.0F; });
    batch.fill(3, [&](int) { return random.real(-1e-4F, 1e-4F); });
    batch.transform();
    batch.expect();
  }
}

TEST_CASE_TEMPLATE("mel: every sample type, in every layout", Sample, float, std::int16_t,
                   fasttts::Float16, fasttts::BFloat16) {
  Random random(1);
  for (int i = 0; i < 5; ++i) {
    AudioBatch<Sample> batch(MelOptions::recipe("vits"), 5003, {5003, 1234}, layouts[i],
                             layouts[(i + 1) % 5]);
    batch.fill(random);
    batch.transform();
    batch.expect();
  }
}

TEST_CASE("mel: random options at every fast FFT size") {
  using fasttts::detail::fast_fft_sizes;
  constexpr int sizes = std::size(fast_fft_sizes);
  for (int seed = 0; seed < cases(3 * sizes); ++seed) {
    Random random(seed);
    MelOptions options;
    const int n_fft = options.n_fft = fast_fft_sizes[seed % sizes];
    options.sample_rate = random.integer(8000, 48000);
    options.win_length = seed % 3 == 0 ? n_fft : random.integer(n_fft / 2, n_fft);
    options.hop_length =
        seed < sizes ? n_fft : n_fft / 128 + random.integer(1, seed % 5 == 0 ? 4 : n_fft / 2);
    options.n_mels = seed < sizes ? 512 : random.integer(1, 130);
    options.f_min = seed % 2 == 0 ? 0 : random.integer(0, 500);
    options.f_max = seed % 3 == 1 ? random.integer(2000, 4000) : options.sample_rate / 2.0;
    options.padding =
        random.integer(0, 1) == 0 ? fasttts::Padding::centre : fasttts::Padding::hifigan;
    const int hop = options.hop_length;
    INFO("seed ", seed, ": n_fft ", n_fft, ", hop ", hop, ", mels ", options.n_mels);

    // Clips outlast their padding. A short one repeats, and between the lines of its spectrum
    // there is only rounding error to compare.
    const int samples = n_fft + hop * random.integer(20, 80) + random.integer(0, hop);
    AudioBatch<float> batch(options, samples, {samples, random.integer(n_fft / 2, samples)},
                            random.layout(), random.layout());
    for (int item = 0; item < 2; ++item) batch.fill(item, [&](int) { return random.real(-1, 1); });
    batch.transform();
    batch.expect();
  }
}

TEST_CASE("mel: more tiles than a GPU has blocks") {
  MelOptions options;
  options.n_fft = 64;
  options.hop_length = 16;
  options.n_mels = 5;
  Random random(2);
  std::vector<std::int64_t> lengths(300);
  for (auto& length : lengths) length = random.integer(0, 3) == 0 ? random.integer(0, 1500) : 40;
  AudioBatch<float> batch(options, 1500, lengths);
  batch.fill(random);
  batch.transform();
  batch.expect();
}

TEST_CASE("mel: a clip gives the same bits alone and in a batch") {
  const auto tone = [](int n) { return std::sin(0.01F * static_cast<float>(n % 999)); };
  AudioBatch<float> alone(MelOptions{}, 7001, {7001});
  alone.fill(0, tone);
  alone.transform();

  Random random(3);
  AudioBatch<float> batch(MelOptions{}, 9000, {9000, 7001, 500}, Layout::sliced,
                          Layout::transposed);
  batch.fill(random);
  batch.fill(1, tone);
  batch.transform();
  CHECK((batch.result(1).leftCols(alone.frame_lengths(0)) == alone.result(0)).all());
}

TEST_CASE("mel: a clip shorter than its padding is reflected again and again") {
  Random random(4);
  const std::vector<std::int64_t> lengths{0, 100, 255, 256, 384, 385, 512, 513};
  AudioBatch<float> centered(MelOptions::recipe("tacotron2"), 513, lengths);
  AudioBatch<float> hifigan(MelOptions::recipe("hifigan"), 513, lengths);
  for (auto* batch : {&centered, &hifigan}) {
    batch->fill(random);
    batch->transform();
  }
  centered.expect();
  hifigan.expect();

  AudioBatch<float> single(MelOptions::recipe("tacotron2"), 2, {1, 2});
  for (int item = 0; item < 2; ++item) single.fill(item, [](int) { return 1e-3F; });
  single.transform();
  single.expect();
}

TEST_CASE("mel: NaN in a clip shows in the frames that cover it, and in no others") {
  Random random(5);
  AudioBatch<float> batch(MelOptions{}, 8192, {8192});
  batch.fill(random);
  batch.audio(0, 4100) = NAN;
  batch.transform();
  for (int frame = 0; frame < 33; ++frame) {
    CHECK(batch.result(0).col(frame).isNaN().count() == (frame >= 15 && frame <= 18 ? 80 : 0));
  }
}

}  // namespace
}  // namespace test
