#pragma once

#include <filesystem>
#include <vector>

#include "forced_aligner/clip.hpp"
#include "forced_aligner/report.hpp"

namespace aligner {

/// Reads rows of `id|raw|normalised` or `id|text`, with audio at wavs/id.wav beside the list.
/// Quotes are ordinary text. A bad row is reported and skipped. Throws if no row is good.
std::vector<Clip> read_ljspeech(const std::filesystem::path& list, Report& report);

}  // namespace aligner
