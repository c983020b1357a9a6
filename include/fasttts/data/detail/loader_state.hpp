// The definitions for <fasttts/data/loader_state.hpp>.
#pragma once

#include <cstdint>
#include <locale>
#include <sstream>
#include <string>

#include "fasttts/core/detail/check.hpp"
#include "fasttts/data/loader_state.hpp"

namespace fasttts {

inline std::string LoaderState::to_string() const {
  std::string text = "fasttts-loader";
  for (const std::int64_t number : {std::int64_t{version}, seed, epoch, step, fingerprint})
    text += " " + std::to_string(number);
  return text + ".";
}

inline LoaderState LoaderState::parse(const std::string& text) {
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

}  // namespace fasttts
