#pragma once

#include <string>
#include <vector>

#include "forced_aligner/clip.hpp"

namespace aligner {

/// A line for each clip: {"id": ..., "tokens": [...], "durations": [...]}.
std::string durations_jsonl(const std::vector<Clip>& clips);

}  // namespace aligner
