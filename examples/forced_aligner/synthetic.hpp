// A corpus with known durations: each letter is a chord of its own, and each space is silence.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "forced_aligner/clip.hpp"

namespace aligner {

using TrueDurations = std::map<std::string, std::vector<int>>;

/// Writes metadata.csv and wavs/ in `folder`. Returns the durations by id.
TrueDurations write_synthetic_corpus(const std::filesystem::path& folder);

/// The mean distance, in frames, of the clips' boundaries from the true ones.
double boundary_error(const std::vector<Clip>& clips, const TrueDurations& truth);

}  // namespace aligner
