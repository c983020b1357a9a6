#include <tuple>
#include <utility>

#include "spectrogram/feature_batch.hpp"

namespace test {
namespace {

TEST_CASE("features: every recipe's outputs and gradient") {
  int seed = 0;
  for (const auto& recipe : fasttts::detail::recipes) {
    INFO(std::string(recipe.name));
    Random random(++seed);
    const MelOptions options = MelOptions::recipe(recipe.name);
    FeatureBatch batch(random, options, {options.hop_length * 19 + 5, options.n_fft, 0},
                       layouts[seed % 5], layouts[seed % 2]);
    batch.weighted = {true, true, options.compress_linear, false};
    batch.check();
  }
}

TEST_CASE("features: random options at fast, smooth and prime sizes") {
  constexpr int sizes[] = {32,  64,  128, 256, 512, 1024, 2048, 4096, 2,    3,   16,
                           171, 384, 400, 683, 441, 1102, 4095, 800,  1200, 1280};
  for (int seed = 0; seed < cases(std::size(sizes)); ++seed) {
    Random random(seed);
    const auto coin = [&] { return random.integer(0, 1) == 0; };
    MelOptions o;
    o.n_fft = sizes[seed % std::size(sizes)];
    o.hop_length = random.integer(o.n_fft / 9 + 1, coin() ? o.n_fft : o.n_fft / 3 + 1);
    o.window.resize(random.integer(o.n_fft / 2 + 1, o.n_fft));
    for (float& weight : o.window) weight = random.real(0.1F, 1);
    o.padding = static_cast<fasttts::Padding>(seed % 3);
    o.pad_mode = seed % 4 == 3 ? fasttts::PadMode::zeros : fasttts::PadMode::reflect;
    o.drop_last_frame = coin();
    o.preemphasis = coin() ? 0.5F : 0;
    o.power = random.integer(1, 2);
    o.power_floor = 1e-3F;
    o.n_mels = random.integer(0, 30);
    o.n_mfcc = coin() ? random.integer(0, o.n_mels) : 0;
    if (coin()) o.bank.resize(static_cast<std::size_t>(o.n_mels) * (o.n_fft / 2 + 1));
    for (float& weight : o.bank) weight = random.real(0, 1);
    if (coin()) o.dynamic_range = 3;
    o.compress_linear = coin();
    INFO("seed ", seed, ": n_fft ", o.n_fft, ", hop ", o.hop_length, ", mels ", o.n_mels);

    const int samples = o.n_fft + o.hop_length * random.integer(1, o.n_fft > 600 ? 14 : 150) + 1;
    FeatureBatch batch(random, o, {samples, random.integer(o.n_fft / 2 + 1, samples)},
                       random.layout(), random.layout());
    batch.weighted = {seed % 4 != 1, coin(), coin(), seed % 4 < 2};
    batch.check();
  }
}

TEST_CASE("features: the speech sizes, with frames that overlap little and much") {
  // A hop under a quarter of n_fft makes a GPU's frames take turns, and an odd one misaligns them.
  constexpr std::pair<int, int> sizes[] = {{400, 160},  {400, 33},   {800, 200},  {800, 125},
                                           {1200, 300}, {1200, 119}, {1280, 320}, {1280, 77}};
  int seed = 0;
  for (const auto& size : sizes) {
    Random random(++seed);
    MelOptions options;
    std::tie(options.n_fft, options.hop_length) = size;
    INFO("n_fft ", options.n_fft, ", hop ", options.hop_length);
    FeatureBatch batch(random, options, {options.hop_length * 26 + 3, options.n_fft / 2 + 9},
                       layouts[seed % 5], layouts[seed % 2]);
    batch.weighted = {true, false, seed % 3 == 0, seed % 4 == 1};
    batch.check();
  }
}

TEST_CASE("features: samples that no frame covers have a gradient of zero") {
  Random random(0);
  MelOptions options;
  options.n_fft = options.hop_length = 1280;
  options.padding = fasttts::Padding::none;
  options.drop_last_frame = true;
  FeatureBatch batch(random, options, {1280 * 9 - 1, 1280 * 8 + 5});
  batch.check();
}

TEST_CASE("features: NaN in one clip's gradient reaches no other clip") {
  for (const int n_fft : {32, 18}) {
    Random random(0);
    MelOptions options;
    options.n_fft = n_fft;
    options.hop_length = 16;
    options.n_mels = 2;
    options.f_max = {};
    // There are more clips than a GPU has blocks.
    FeatureBatch batch(random, options, std::vector<std::int64_t>(280, 20));
    batch.weighted = {true, false, false, false};
    batch.weights.mel(0, 1, 0) = NAN;
    batch.backward();
    const std::vector<float> all = to_vector(batch.gradient.memory());
    CHECK(std::count_if(all.begin(), all.end(), [](float x) { return std::isnan(x); }) <= 20);
  }
}

TEST_CASE("features: clips shorter than their padding have a gradient through every fold") {
  for (const int n_fft : {64, 50}) {
    Random random(0);
    MelOptions options;
    options.n_fft = n_fft;
    options.hop_length = 7;
    options.preemphasis = 0.5;
    options.n_mels = 0;
    FeatureBatch batch(random, options, {1, 2, 3, 9, 25, 26, 32, 33, 34, 65});
    batch.weighted = {false, false, false, true};
    batch.check();
  }
}

TEST_CASE("features: silence has a gradient of zero") {
  for (const char* recipe : {"tacotron2", "hifigan", "whisper", "deep_vc", "librosa"}) {
    Random random(0);
    FeatureBatch batch(random, MelOptions::recipe(recipe), {1500});
    batch.fill(0, [](int) { return 0.0F; });
    batch.weighted[3] = false;
    batch.forward();
    batch.backward();
    CHECK(to_vector(batch.gradient.memory()) == std::vector<float>(1500));
  }
}

TEST_CASE("features: a clip's gradient has the same bits alone and in a batch") {
  for (const char* recipe : {"hifigan", "whisper"}) {
    std::vector<std::vector<float>> results;
    for (const auto& lengths : {std::vector<std::int64_t>{5001}, {5001, 9000}}) {
      Random random(0);
      FeatureBatch batch(random, MelOptions::recipe(recipe), lengths);
      batch.forward();
      batch.backward();
      results.push_back(to_vector(batch.gradient.view()[0].sliced(0, 0, 5001)));
    }
    CHECK(results[0] == results[1]);
  }
}

TEST_CASE("features: from a stored linear spectrogram, and back to it") {
  int seed = 0;
  for (const char* recipe : {"vits", "deep_vc"}) {
    Random random(++seed);
    const MelOptions options = MelOptions::recipe(recipe);
    FeatureBatch batch(random, options, {std::int64_t{70} * options.hop_length, 999, 0},
                       layouts[seed - 1], layouts[2 - seed]);
    batch.weighted = {true, true, false, false};
    Tensor<fasttts::Float16, 3> stored(batch.found.linear.shape(), layouts[seed - 1]);
    Tensor<float, 3> grad_stored(stored.shape(), layouts[seed - 1]);
    Tensor<float, 3> levels(
        {3, fasttts::mel_level_rows(batch.plan, false, options.n_mfcc > 0), stored.extent(2)});
    for (int item = 0; item < 3; ++item) {
      batch.lengths(item) = batch.plan.frames(batch.lengths(item));
      fill_corner(stored, item, stored.extent(1), batch.lengths(item),
                  [&] { return random.real(0.1F, 9); });
    }
    FeatureTensors& found = batch.found;
    Call call(stored, grad_stored, batch.lengths, found.mel, found.mfcc, levels, batch.weights.mel,
              batch.weights.mfcc);
    call.run(unwatched,
             fasttts::mel_from_linear_workspace_bytes(where(), batch.plan, stored.shape()),
             [&](auto workspace) {
               fasttts::mel_from_linear(
                   where(), batch.plan, call[stored], call[batch.lengths],
                   {call[found.mel], {}, {}, {}, {}, call[found.mfcc], call[levels]}, workspace);
               fasttts::mel_from_linear_backward(
                   where(), batch.plan, call[stored], call[batch.lengths],
                   {call[batch.weights.mel], {}, {}, call[batch.weights.mfcc], call[levels]},
                   call[grad_stored], workspace);
             });
    for (int item = 0; item < 3; ++item) {
      const MatrixXd linear = matrix_of(stored, item, stored.extent(1), batch.lengths(item));
      const MatrixXd gradient = matrix_of(grad_stored, item, linear.rows(), linear.cols());
      batch.expect_features(item, reference::from_linear(linear, options), 2);
      expect_corner(grad_stored, item, gradient);
      batch.expect_slopes(gradient, linear, [&](const MatrixXd& moved) {
        return batch.weighted_sum(item, reference::from_linear(moved, options));
      });
    }
  }
}

}  // namespace
}  // namespace test
