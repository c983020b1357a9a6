#pragma once

#include <cstdint>
#include <string>

#include "fasttts/core/error.hpp"

namespace fasttts {

/// Where a loader is. It is the same on every rank, so one rank's serves them all.
struct LoaderState {
  static constexpr int version = 1;

  std::int64_t seed = 0;
  std::int64_t epoch = 0;
  std::int64_t step = 0;         ///< How many of the epoch's batches have been delivered
  std::int64_t fingerprint = 0;  ///< Of the plan and the clips, or a mark that the epoch is over

  /// One line of text, which every later release can parse.
  std::string to_string() const;

  /// Throws `Error` unless it is the whole of such a line.
  static LoaderState parse(const std::string& text);
};

}  // namespace fasttts

#include "fasttts/data/detail/loader_state.hpp"
