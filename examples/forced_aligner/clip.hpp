#pragma once

#include <Eigen/Core>
#include <vector>

#include "common/corpus.hpp"

namespace aligner {

using namespace example;

inline constexpr int sample_rate = 22050;
inline constexpr int hop_length = 256;

struct Clip {
  std::string id;
  std::u32string tokens;
  double seconds = 0;
  Eigen::MatrixXf mel;       ///< [mels, frames]. Only the first few clips keep it, for the picture.
  Eigen::MatrixXf features;  ///< [channels, frames]
  std::vector<int> durations;

  int frames() const { return static_cast<int>(features.cols()); }
};

}  // namespace aligner
