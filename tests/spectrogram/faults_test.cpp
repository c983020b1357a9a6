#include "spectrogram/batch.hpp"

namespace test {
namespace {

TEST_CASE("mel: a length outside the view fails that clip alone") {
  Random random(0);
  AudioBatch<float> batch(MelOptions{}, 2000, {0, 2000, 0, 0});
  batch.fill(random);
  batch.lengths(0) = -1;
  batch.lengths(2) = 2001;
  batch.lengths(3) = (std::int64_t{1} << 32) + 1000;
  batch.transform();
  batch.expect(1);
  for (const int item : {0, 2, 3}) {
    CHECK(batch.status(item) == Status::bad_length);
    CHECK(batch.frame_lengths(item) == 0);
    CHECK((batch.result(item) == 0).all());
  }
}

TEST_CASE("mel: empty views") {
  CHECK_NOTHROW(AudioBatch<float>(MelOptions{}, 100, {}).transform());
  AudioBatch<float> batch(MelOptions{}, 0, {0, 0});
  batch.transform();
  batch.expect();
}

TEST_CASE("mel: impossible options are refused by name") {
  const auto plan_with = [](auto member, auto value) {
    MelOptions options;
    options.*member = std::move(value);
    return fasttts::MelPlan(where(), options);
  };
  CHECK_ERROR(plan_with(&MelOptions::n_fft, 8192), "n_fft is 8192, but must be from 2 to 4096");
  CHECK_ERROR(plan_with(&MelOptions::bank, std::vector<float>(9)),
              "bank has 9 values, but must have 41040");
  CHECK_ERROR(plan_with(&MelOptions::window, std::vector<float>(9, NAN)),
              "window has a value that is not");
  CHECK_ERROR(plan_with(&MelOptions::power, 3), "power is 3");
  CHECK_ERROR(plan_with(&MelOptions::n_mfcc, 81), "n_mfcc is 81, but must be from 0 to 80");
  CHECK_ERROR(plan_with(&MelOptions::win_length, 1025), "win_length is 1025");
  CHECK_ERROR(plan_with(&MelOptions::hop_length, 0), "hop_length is 0");
  CHECK_ERROR(plan_with(&MelOptions::n_mels, 513), "n_mels is 513");
  CHECK_ERROR(plan_with(&MelOptions::sample_rate, 0), "sample_rate is 0");
  CHECK_ERROR(plan_with(&MelOptions::f_max, 12000), "f_max is 12000, but must be from 0 to 11025");
  CHECK_ERROR(plan_with(&MelOptions::f_min, 8000), "f_min is 8000");
  CHECK_ERROR(plan_with(&MelOptions::f_min, NAN), "f_min is nan");
  CHECK_ERROR(plan_with(&MelOptions::magnitude_epsilon, -1.0F), "magnitude_epsilon is -1");
  CHECK_ERROR(plan_with(&MelOptions::log_floor, 0.0F), "log_floor is 0");
  CHECK_ERROR(MelOptions::recipe("hifi"), "name is \"hifi\", but must be ");
}

TEST_CASE("mel: bands that catch no bin are counted") {
  CHECK(fasttts::MelPlan(where(), MelOptions{}).empty_bands() == 0);
  const MelOptions crowded = MelOptions::recipe("torchaudio");
  const auto empty = (reference::bank_of(crowded).rowwise().maxCoeff().array() == 0).count();
  CHECK(empty > 0);
  CHECK(fasttts::MelPlan(where(), crowded).empty_bands() == empty);
}

TEST_CASE("mel: errors name the argument, its value and the limit") {
  const fasttts::MelPlan plan(where(), MelOptions{});
  fasttts::Array<float, 2, Space> audio({2, 2560});
  fasttts::Array<float, 3, Space> mel({2, 80, 11});
  fasttts::Array<std::int32_t, 1, Space> three({3});
  const auto transform = [&](fasttts::Lengths<Space> lengths, fasttts::MelOutput<Space> out) {
    fasttts::mel_spectrogram(where(), plan, audio.view(), lengths, out, {});
  };
  CHECK_ERROR(
      transform({}, {mel.view().sliced(2, 0, 10)}),
      "fasttts::mel_spectrogram: mel has shape [2, 80, 10], but must have shape [2, 80, 11]");
  CHECK_ERROR(transform({}, {mel.view().sliced(1, 0, 79)}),
              "mel has shape [2, 79, 11], but must have shape [2, 80, 11]");
  CHECK_ERROR(transform(three.view(), {mel.view()}), "lengths has shape [3]");
  CHECK_ERROR(transform({}, {mel.view(), three.view()}), "frame_lengths has shape [3]");
}

}  // namespace
}  // namespace test
