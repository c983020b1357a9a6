// A batch of clips, and the means to transform it and to check the result.
#pragma once

#include <cmath>
#include <vector>

#include "reference/mel.hpp"
#include "support/call.hpp"

namespace test {

using fasttts::MelOptions;
using fasttts::Status;

template <class Sample>
struct AudioBatch {
  static constexpr float full_scale = std::is_integral_v<Sample> ? 32768 : 1;

  fasttts::MelPlan<Space> plan;
  Tensor<Sample, 2> audio;
  Tensor<std::int64_t, 1> lengths;
  Tensor<float, 3> mel;
  Tensor<std::int32_t, 1> frame_lengths;
  Tensor<Status, 1> status;

  /// Every sample starts as NaN, where its type has one.
  AudioBatch(const MelOptions& options, int samples, const std::vector<std::int64_t>& clip_lengths,
             Layout audio_layout = Layout::dense, Layout mel_layout = Layout::dense)
      : plan(where(), options),
        audio({static_cast<int>(clip_lengths.size()), samples}, audio_layout),
        lengths(decltype(lengths)::of(clip_lengths)),
        mel({size(), options.n_mels, plan.frames(samples)}, mel_layout),
        frame_lengths(Shape<1>{size()}),
        status(Shape<1>{size()}) {}

  int size() const { return static_cast<int>(audio.extent(0)); }

  template <class Value>
  void fill(int item, Value value) {
    const auto row = audio.view()[item];
    for (int n = 0; n < lengths(item); ++n) row(n) = static_cast<Sample>(value(n) * full_scale);
  }

  /// A chirp over noise, so that no two frames or bands are alike.
  void fill(Random& random) {
    for (int item = 0; item < size(); ++item) {
      const float sweep = random.real(1e-5F, 1e-4F);
      fill(item, [&](int n) {
        return 0.5F * static_cast<float>(std::sin(1.0 * sweep * n * n)) +
               random.real(-0.05F, 0.05F);
      });
    }
  }

  void transform(const Watcher& watch = unwatched) {
    Call call(audio, lengths, mel, frame_lengths, status);
    call.run(watch, fasttts::mel_workspace_bytes(where(), plan, audio.shape()),
             [&](auto workspace) {
               fasttts::mel_spectrogram(where(), plan, call[audio], call[lengths],
                                        {call[mel], call[frame_lengths], call[status]}, workspace);
             });
  }

  /// One item's output, padding included.
  Eigen::ArrayXXd result(int item) {
    const auto cells = mel.view()[item];
    return Eigen::ArrayXXd::NullaryExpr(
        cells.extent(0), cells.extent(1),
        [&](Eigen::Index band, Eigen::Index frame) { return double{cells(band, frame)}; });
  }

  std::vector<double> clip(int item) {
    std::vector<double> samples(lengths(item));
    for (int n = 0; n < lengths(item); ++n)
      samples[n] = static_cast<float>(audio(item, n)) / full_scale;
    return samples;
  }

  void expect(int item) {
    INFO("item ", item, ": ", lengths(item), " samples");

    const Eigen::ArrayXXd expected = reference::features(clip(item), plan.options()).mel;
    const Eigen::ArrayXXd actual = result(item);

    REQUIRE(frame_lengths(item) == expected.cols());
    CHECK(status(item) == (expected.cols() > 0 ? Status::ok : Status::empty));
    CHECK((actual.rightCols(actual.cols() - expected.cols()) == 0).all());
    if (expected.cols() == 0) return;
    const Eigen::ArrayXXd error = (actual.leftCols(expected.cols()) - expected).abs();
    CHECK(error.maxCoeff<Eigen::PropagateNaN>() <= 2e-3);
    CHECK(error.mean() <= 1e-5);
  }

  void expect() {
    for (int item = 0; item < size(); ++item) expect(item);
  }
};

}  // namespace test
