// A checkpoint is three lines of text, and then the state as little-endian float32:
//
//     fasttts-aligner <version> <the 64-bit FNV-1a hash of all after this line>
//     <the steps taken>
//     <the loader's state>
#pragma once

#include <cstdint>
#include <fasttts/data/loader_state.hpp>
#include <filesystem>
#include <optional>
#include <vector>

namespace trainer {

struct Checkpoint {
  static constexpr int version = 1;

  std::int64_t steps = 0;
  fasttts::LoaderState loader;
  std::vector<float> state;
};

/// Replaces the file whole or not at all.
void save(const std::filesystem::path& path, const Checkpoint& checkpoint);

/// Returns none if there is no file. Throws if it is not a whole checkpoint of `floats` values.
std::optional<Checkpoint> load(const std::filesystem::path& path, std::int64_t floats);

}  // namespace trainer
