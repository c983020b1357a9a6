#pragma once

#include <string>
#include <vector>

#include "forced_aligner/clip.hpp"

namespace aligner {

/// In seconds, to the nearest 0.1 ms.
struct Interval {
  std::string text;
  double start;
  double end;
};

/// In order, and never overlapping.
std::vector<Interval> words_of(const Clip& clip);

/// A line for each clip, with its id, tokens, durations, words, score and any warning.
std::string durations_jsonl(const std::vector<Clip>& clips);

/// Praat's long text format, with a tier for the words and one for their tokens.
std::string textgrid(const Clip& clip);

}  // namespace aligner
