// One diagonal Gaussian for each character, over cepstra and their slopes.
#pragma once

#include <Eigen/Core>
#include <map>
#include <vector>

#include "forced_aligner/clip.hpp"

namespace aligner {

inline constexpr int cepstra = 13;
inline constexpr int channels = 2 * cepstra;

/// [channels, frames], from log-mels. Unlike mel bands, these are nearly uncorrelated, which a
/// diagonal Gaussian takes for granted.
Eigen::MatrixXf features_of(const Eigen::Ref<const Eigen::MatrixXf>& mel);

/// Gives each channel a mean of 0 and a variance of 1 over the corpus.
void standardize(std::vector<Clip>& clips);

struct Gaussian {
  Eigen::Array<float, channels, 1> mean;
  Eigen::Array<float, channels, 1> log_std;
};

class Model {
 public:
  /// Fits each character to the frames that the clips' durations give it. Spaces and punctuation
  /// share one Gaussian, which also takes the corpus's quietest frames, so they may be silence.
  explicit Model(const std::vector<Clip>& clips);

  /// `token` must occur in the clips.
  const Gaussian& of(char32_t token) const;

 private:
  std::map<char32_t, Gaussian> gaussians_;
};

}  // namespace aligner
