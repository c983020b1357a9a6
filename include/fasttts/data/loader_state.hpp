#pragma once

#include <cstdint>
#include <locale>
#include <sstream>
#include <string>

#include "fasttts/core/detail/check.hpp"

namespace fasttts {

/// Where a loader is. It is the same on every rank, so one rank's serves them all.
struct LoaderState {
  static constexpr int version = 1;

  std::int64_t seed = 0;
  std::int64_t epoch = 0;
  std::int64_t step = 0;         ///< How many of the epoch's batches have been delivered
  std::int64_t fingerprint = 0;  ///< The plan's

  /// One line of text, which every later release can parse.
  std::string to_string() const {
    std::string text = "fasttts-loader";
    for (const std::int64_t number : {std::int64_t{version}, seed, epoch, step, fingerprint})
      text += " " + std::to_string(number);
    return text + ".";
  }

  /// Throws `Error` unless it is the whole of such a line.
  static LoaderState parse(const std::string& text) {
    const detail::Check check("LoaderState");
    std::istringstream words(text);
    words.imbue(std::locale::classic());
    std::string name;
    std::string end;
    int stored = 0;
    words >> name >> stored;
    check.that(words && name == "fasttts-loader", "the text is not a loader's state");
    check.that(stored == version, "it has version ", stored, ", but this release reads version ",
               version);
    LoaderState state;
    words >> state.seed >> state.epoch >> state.step >> state.fingerprint >> end;
    check.that(end == "." && !(words >> end), "the text is cut short or damaged");
    return state;
  }
};

}  // namespace fasttts
