#include "forced_aligner/model.hpp"

#include <algorithm>
#include <cmath>

#include "common/text.hpp"

namespace aligner {
namespace {

constexpr double quiet_share = 0.08;
constexpr double least_variance = 0.05;
constexpr double prior_frames = 5;  // Keeps a rare character near the corpus's own mean and spread.

struct Moments {
  using Sums = Eigen::Array<double, channels, 1>;

  double count = 0;
  Sums sum = Sums::Zero();
  Sums squares = Sums::Zero();

  void add(const Eigen::Ref<const Eigen::Vector<float, channels>>& frame) {
    count += 1;
    sum += frame.array().cast<double>();
    squares += frame.array().cast<double>().square();
  }

  Gaussian fit(double prior, double floor) const {
    const Sums mean = sum / (count + prior);
    const Sums variance = ((squares + prior) / (count + prior) - mean.square()).max(floor);
    return {mean.cast<float>(), (variance.log() / 2).cast<float>()};
  }
};

/// Channel 0 is loudness.
float quiet_level(const std::vector<Clip>& clips) {
  std::vector<float> levels;
  for (const Clip& clip : clips) {
    levels.insert(levels.end(), clip.features.row(0).begin(), clip.features.row(0).end());
  }
  const auto rank = static_cast<std::ptrdiff_t>(quiet_share * static_cast<double>(levels.size()));
  std::nth_element(levels.begin(), levels.begin() + rank, levels.end());
  return levels[rank];
}

}  // namespace

Eigen::MatrixXf features_of(const Eigen::Ref<const Eigen::MatrixXf>& mel) {
  const Eigen::ArrayXf angles =
      Eigen::ArrayXf::LinSpaced(mel.rows(), 0.5F, static_cast<float>(mel.rows()) - 0.5F) *
      (EIGEN_PI / mel.rows());
  Eigen::MatrixXf cosines(cepstra, mel.rows());
  for (int k = 0; k < cepstra; ++k) cosines.row(k) = (angles * k).cos();

  Eigen::MatrixXf features(channels, mel.cols());
  auto values = features.topRows<cepstra>();
  values = cosines * mel;
  for (Eigen::Index frame = 0, last = mel.cols() - 1; frame <= last; ++frame) {
    features.col(frame).tail<cepstra>() =
        values.col(std::min(frame + 1, last)) - values.col(std::max<Eigen::Index>(frame - 1, 0));
  }
  return features;
}

void standardize(std::vector<Clip>& clips) {
  Moments moments;
  for (const Clip& clip : clips) {
    for (const auto& frame : clip.features.colwise()) moments.add(frame);
  }
  const Gaussian all = moments.fit(0, 1e-6);
  for (Clip& clip : clips) {
    clip.features =
        (clip.features.array().colwise() - all.mean).colwise() / all.log_std.exp().eval();
  }
}

Model::Model(const std::vector<Clip>& clips) {
  const float quiet = quiet_level(clips);
  std::map<char32_t, Moments> moments;
  Moments& silence = moments[gap];
  for (const Clip& clip : clips) {
    int frame = 0;
    for (std::size_t token = 0; token < clip.tokens.size(); ++token) {
      Moments& own = moments[sound_of(clip.tokens[token])];
      for (const int end = frame + clip.durations[token]; frame < end; ++frame) {
        (clip.features(0, frame) <= quiet ? silence : own).add(clip.features.col(frame));
      }
    }
  }
  for (const auto& [sound, sums] : moments)
    gaussians_[sound] = sums.fit(prior_frames, least_variance);
}

const Gaussian& Model::of(char32_t token) const { return gaussians_.at(sound_of(token)); }

}  // namespace aligner
