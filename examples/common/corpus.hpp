#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "common/report.hpp"

namespace example {

struct Entry {
  std::string id;
  std::filesystem::path audio;
  std::u32string tokens;
};

/// Reads rows of `id|raw|normalised` or `id|text`, with audio at wavs/id.wav beside the list.
/// Quotes are ordinary text. A bad row is reported and skipped. Throws if no row is good.
std::vector<Entry> read_ljspeech(const std::filesystem::path& list, Report& report);

}  // namespace example
