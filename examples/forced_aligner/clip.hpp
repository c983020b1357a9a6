#pragma once

#include <Eigen/Core>
#include <filesystem>
#include <string>
#include <vector>

namespace aligner {

inline constexpr int sample_rate = 22050;
inline constexpr int hop_length = 256;

/// One recording. The corpus gives the first three members, and the aligner fills in the rest.
struct Clip {
  std::string id;
  std::filesystem::path audio;
  std::u32string tokens;

  double seconds = 0;
  Eigen::MatrixXf mel;       ///< [mels, frames]. Only the first few clips keep it, for the picture.
  Eigen::MatrixXf features;  ///< [channels, frames]
  std::vector<int> durations;

  int frames() const { return static_cast<int>(features.cols()); }
};

}  // namespace aligner
