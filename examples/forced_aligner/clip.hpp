#pragma once

#include <Eigen/Core>
#include <string>
#include <vector>

#include "common/corpus.hpp"
#include "forced_aligner/transcript.hpp"

namespace aligner {

using namespace example;

inline constexpr int sample_rate = 22050;
inline constexpr int hop_length = 256;
inline constexpr double frame_seconds = double{hop_length} / sample_rate;

/// The frames from `start` up to `end`.
struct Span {
  int start = 0;
  int end = 0;
};

/// What the best path gave one state.
struct StateFit {
  bool is_sound;
  int frames;
  int speech;  ///< All the frames of a sound, and the loud ones of a silence
};

struct Clip {
  std::string id;
  std::string speaker;
  Transcript text;
  double seconds = 0;
  Eigen::MatrixXf mel;      ///< [mels, frames]. Only the first few clips keep it, for the picture.
  Eigen::MatrixXf cepstra;  ///< [cepstra, frames]
  std::vector<bool> loud;   ///< For each frame: whether it is too loud to be a pause

  std::vector<int> durations;  ///< For each token. They cover the clip, silence included.
  std::vector<Span> spans;     ///< For each token of a word: its frames, without silence
  std::vector<StateFit> fit;
  double score = 0;     ///< Higher if the text fits the audio better
  std::string warning;  ///< Why its text may be wrong, if it may be

  int frames() const { return static_cast<int>(cepstra.cols()); }
  int tokens() const { return static_cast<int>(text.tokens.size()); }
};

}  // namespace aligner
