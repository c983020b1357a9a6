#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "forced_aligner/clip.hpp"

namespace aligner {

/// Makes the folder if need be, and throws unless files can be made in it.
void prepare_folder(const std::filesystem::path& folder);

/// Replaces a file whole or not at all.
void write_file(const std::filesystem::path& path, const std::string& contents);

/// A line for each clip: {"id": ..., "tokens": [...], "durations": [...]}.
std::string durations_jsonl(const std::vector<Clip>& clips);

}  // namespace aligner
