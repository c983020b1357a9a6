// A batch of noise with every feature, and every feature's gradient.
#pragma once

#include <algorithm>

#include "spectrogram/batch.hpp"
#include "support/matrices.hpp"

namespace test {

/// The STFT's two parts are rows [0, bins) and [bins, 2 bins) of one tensor.
template <class T, class Where>
fasttts::View<T, 4, Where> as_stft(fasttts::View<T, 3, Where> parts) {
  const std::int64_t bins = parts.extent(1) / 2;
  return {parts.data(),
          {parts.extent(0), bins, parts.extent(2), 2},
          {parts.stride(0), parts.stride(1), parts.stride(2), bins * parts.stride(1)}};
}

struct FeatureTensors {
  Tensor<float, 3> mel;
  Tensor<float, 3> mfcc;
  Tensor<float, 3> linear;
  Tensor<float, 3> stft;

  FeatureTensors(const MelOptions& o, std::int64_t batch, std::int64_t frames, Layout layout)
      : mel({batch, o.n_mels, frames}, layout),
        mfcc({batch, o.n_mfcc, frames}, layout),
        linear({batch, o.n_fft / 2 + 1, frames}, layout),
        stft({batch, 2 * linear.extent(1), frames}, layout) {}

  std::array<Tensor<float, 3>*, 4> all() { return {&mel, &mfcc, &linear, &stft}; }
};

inline std::array<MatrixXd, 4> matrices_of(const reference::Features& features) {
  MatrixXd stft(2 * features.real.rows(), features.real.cols());
  stft << features.real, features.imaginary;
  return {features.mel, features.mfcc, features.linear, stft};
}

struct FeatureBatch : AudioBatch<float> {
  Random& random;
  FeatureTensors found;
  FeatureTensors weights;  ///< The gradients of the features
  Tensor<float, 3> levels;
  Tensor<float, 2> gradient;
  std::array<bool, 4> weighted{true, true, true, true};

  FeatureBatch(Random& source, const MelOptions& options,
               const std::vector<std::int64_t>& clip_lengths, Layout input = Layout::dense,
               Layout output = Layout::dense)
      : AudioBatch(options,
                   static_cast<int>(*std::max_element(clip_lengths.begin(), clip_lengths.end())),
                   clip_lengths, input),
        random(source),
        found(options, size(), mel.extent(2), output),
        weights(options, size(), mel.extent(2), input),
        levels({size(), fasttts::mel_level_rows(plan, true, options.n_mfcc > 0), mel.extent(2)}),
        gradient(audio.shape(), output) {
    for (int item = 0; item < size(); ++item) {
      // It fades, so that floors and the dynamic range come into play.
      fill(item, [&](int n) {
        return random.real(-0.5F, 0.5F) *
               std::exp(-5.0F * static_cast<float>(n) / static_cast<float>(lengths(item)));
      });
      for (auto* tensor : weights.all())
        fill_corner(*tensor, item, tensor->extent(1), plan.frames(lengths(item)),
                    [&] { return random.real(-1, 1); });
    }
  }

  std::int64_t workspace_bytes() const {
    return fasttts::mel_workspace_bytes(where(), plan, audio.shape());
  }

  void forward(const Watcher& watch = unwatched) {
    Call call(audio, lengths, found.mel, found.mfcc, found.linear, found.stft, levels);
    call.run(watch, workspace_bytes(), [&](auto workspace) {
      fasttts::mel_spectrogram(where(), plan, call[audio], call[lengths],
                               {call[found.mel],
                                {},
                                {},
                                call[found.linear],
                                as_stft(call[found.stft]),
                                call[found.mfcc],
                                call[levels]},
                               workspace);
    });
  }

  fasttts::MelGradients<Space> gradients(const Call& call) {
    fasttts::MelGradients<Space> views;
    if (weighted[0]) views.mel = call[weights.mel];
    if (weighted[1]) views.mfcc = call[weights.mfcc];
    if (weighted[2]) views.linear = call[weights.linear];
    if (weighted[3]) views.stft = as_stft(call[weights.stft]);
    views.levels = call[levels];
    return views;
  }

  void backward(const Watcher& watch = unwatched) {
    Call call(audio, lengths, weights.mel, weights.mfcc, weights.linear, weights.stft, levels,
              gradient);
    call.run(watch, workspace_bytes(), [&](auto workspace) {
      fasttts::mel_spectrogram_backward(where(), plan, call[audio], call[lengths], gradients(call),
                                        call[gradient], workspace);
    });
  }

  void expect_features(int item, const reference::Features& features, int count = 4) {
    const std::array<MatrixXd, 4> expected = matrices_of(features);
    for (int i = 0; i < count; ++i) {
      INFO("item ", item, ", feature ", i);
      const double size = expected[i].size() > 0 ? expected[i].cwiseAbs().maxCoeff() : 0;
      const bool is_logged = i < 2 || (i == 2 && plan.options().compress_linear);
      expect_corner(*found.all()[i], item, expected[i], (is_logged ? 2e-4 : 2e-6) * size);
    }
  }

  double weighted_sum(int item, const reference::Features& features) {
    double sum = 0;
    const std::array<MatrixXd, 4> values = matrices_of(features);
    for (int i = 0; i < 4; ++i) {
      if (weighted[i])
        sum += values[i]
                   .cwiseProduct(
                       matrix_of(*weights.all()[i], item, values[i].rows(), values[i].cols()))
                   .sum();
    }
    return sum;
  }

  /// Compares a gradient with the slopes of `function`, in float64, along random directions.
  template <class Function>
  void expect_slopes(const MatrixXd& actual, const MatrixXd& at, Function function) {
    for (int trial = 0; trial < 2; ++trial) {
      const MatrixXd direction =
          MatrixXd::NullaryExpr(at.rows(), at.cols(), [&] { return double{random.real(-1, 1)}; });
      constexpr double step = 1e-9;
      const double slope =
          (function(at + step * direction) - function(at - step * direction)) / (2 * step);
      CHECK(std::abs(actual.cwiseProduct(direction).sum() - slope) <= 1e-3 * actual.norm());
    }
  }

  void check() {
    forward();
    backward();
    for (int item = 0; item < size(); ++item) {
      INFO("item ", item, ": ", lengths(item), " samples");
      const std::vector<double> samples = clip(item);
      expect_features(item, reference::features(samples, plan.options()));
      const std::vector<float> row = to_vector(gradient.view()[item]);
      const Eigen::VectorXd whole =
          Eigen::Map<const Eigen::VectorXf>(row.data(), audio.extent(1)).cast<double>();
      CHECK((whole.tail(whole.size() - lengths(item)).array() == 0).all());
      expect_slopes(whole.head(lengths(item)),
                    Eigen::Map<const Eigen::VectorXd>(samples.data(), lengths(item)),
                    [&](const MatrixXd& moved) {
                      return weighted_sum(
                          item, reference::features({moved.data(), moved.data() + moved.size()},
                                                    plan.options()));
                    });
    }
  }
};

}  // namespace test
