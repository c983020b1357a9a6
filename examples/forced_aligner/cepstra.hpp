// The features that the model sees, made to look alike for all speakers and microphones.
#pragma once

#include <Eigen/Core>
#include <vector>

#include "forced_aligner/clip.hpp"

namespace aligner {

inline constexpr int cepstra = 13;
inline constexpr int channels = 3 * cepstra;

using Frame = Eigen::Vector<float, channels>;
using Frames = Eigen::Matrix<float, channels, Eigen::Dynamic>;

/// Sets `cepstra` and `loud` from log-mels. Neither depends on the clip's volume.
void set_cepstra(Clip& clip, const Eigen::MatrixXf& mel);

/// Subtracts each speaker's mean from the cepstra. A clip with no speaker could be anyone's, so it
/// is its own speaker. Only loud frames count, so the amount of silence does not matter.
void normalize(std::vector<Clip>& clips);

/// Gives cepstra with their first and second derivatives, each with a variance of 1 over the loud
/// frames of the corpus. They are computed for each use, which saves two thirds of the memory.
class Features {
 public:
  explicit Features(const std::vector<Clip>& clips);

  Frames of(const Clip& clip) const;

 private:
  Frame scales_;
};

}  // namespace aligner
