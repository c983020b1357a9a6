#include "forced_aligner/cepstra.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace aligner {
namespace {

// Magnitudes, relative to the clip's peak level.
constexpr float floor_level = 5e-3F;  // -46 dB: digital silence and a quiet room then look alike.
constexpr float loud_level = 0.08F;   // -22 dB

// A speaker with little speech stays near the corpus's mean: one word's mean is mostly its vowel.
constexpr double prior_frames = 30;

/// The level below which `share` of the levels lie, of those that are at least `least`.
float quantile(const Eigen::ArrayXf& levels, double share, float least) {
  std::vector<float> kept;
  std::copy_if(levels.begin(), levels.end(), std::back_inserter(kept),
               [&](float level) { return level >= least; });
  const auto rank = static_cast<std::ptrdiff_t>(share * static_cast<double>(kept.size()));
  std::nth_element(kept.begin(), kept.begin() + rank, kept.end());
  return kept[rank];
}

Eigen::MatrixXf cosines(Eigen::Index mels) {
  const Eigen::ArrayXf angles =
      Eigen::ArrayXf::LinSpaced(mels, 0.5F, static_cast<float>(mels) - 0.5F) * (EIGEN_PI / mels);
  Eigen::MatrixXf rows(cepstra, mels);
  for (int k = 0; k < cepstra; ++k) rows.row(k) = (angles * k).cos();
  return rows;
}

Frames with_derivatives(const Eigen::MatrixXf& values) {
  Frames frames(channels, values.cols());
  const auto at = [&](int order, Eigen::Index frame) {
    const Eigen::Index inside = std::clamp<Eigen::Index>(frame, 0, values.cols() - 1);
    return frames.col(inside).segment<cepstra>(Eigen::Index{order} * cepstra);
  };
  frames.topRows<cepstra>() = values;
  for (Eigen::Index f = 0; f < values.cols(); ++f)
    at(1, f) = at(0, f + 1) - at(0, f - 1) + 2 * (at(0, f + 2) - at(0, f - 2));
  for (Eigen::Index f = 0; f < values.cols(); ++f) at(2, f) = at(1, f + 1) - at(1, f - 1);
  return frames;
}

struct LoudFrames {
  Eigen::Vector<double, cepstra> sum = Eigen::Vector<double, cepstra>::Zero();
  double count = 0;

  void add(const Clip& clip) {
    for (int frame = 0; frame < clip.frames(); ++frame) {
      if (!clip.loud[frame]) continue;
      sum += clip.cepstra.col(frame).cast<double>();
      count += 1;
    }
  }
};

}  // namespace

void set_cepstra(Clip& clip, const Eigen::MatrixXf& mel) {
  const Eigen::ArrayXXf magnitudes = (mel.array() - mel.maxCoeff()).exp();
  const Eigen::ArrayXf levels = magnitudes.colwise().mean();
  const float peak = quantile(levels, 0.95, levels.maxCoeff() / 100);
  const Eigen::MatrixXf floored = (magnitudes / peak + floor_level).log();
  clip.cepstra = cosines(mel.rows()) * floored;
  const float above_noise = 1.5F * quantile(levels, 0.05, 0);
  const float threshold = std::clamp(above_noise, loud_level * peak, peak / 2);
  clip.loud.clear();
  for (const float level : levels) clip.loud.push_back(level > threshold);
}

void normalize(std::vector<Clip>& clips) {
  LoudFrames corpus;
  std::map<std::string, LoudFrames> speakers;
  for (const Clip& clip : clips) {
    corpus.add(clip);
    speakers[clip.speaker].add(clip);
  }
  for (Clip& clip : clips) {
    LoudFrames own;
    own.add(clip);
    const LoudFrames& voice = clip.speaker.empty() ? own : speakers[clip.speaker];
    const auto sum = voice.sum + prior_frames / corpus.count * corpus.sum;
    clip.cepstra.colwise() -= (sum / (voice.count + prior_frames)).cast<float>().eval();
  }
}

Features::Features(const std::vector<Clip>& clips) {
  Eigen::Array<double, channels, 1> squares = Eigen::Array<double, channels, 1>::Zero();
  double count = 0;
  for (const Clip& clip : clips) {
    const Frames frames = with_derivatives(clip.cepstra);
    for (int frame = 0; frame < clip.frames(); ++frame) {
      if (!clip.loud[frame]) continue;
      squares += frames.col(frame).array().square().cast<double>();
      count += 1;
    }
  }
  scales_ = (squares / count).max(1e-6).rsqrt().cast<float>();
}

Frames Features::of(const Clip& clip) const {
  return scales_.asDiagonal() * with_derivatives(clip.cepstra);
}

}  // namespace aligner
