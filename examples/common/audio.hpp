#pragma once

#include <filesystem>
#include <vector>

namespace example {

/// Mono samples at `sample_rate`, from any file that libsndfile knows by its content.
/// Throws the reason if the file is unusable.
std::vector<float> read_audio(const std::filesystem::path& path, int sample_rate);

}  // namespace example
