// The lists that trainers keep their corpora in. docs/data.md describes each format.
// Link `FastTTS::audio`.
#pragma once

#include <string>
#include <vector>

#include "fasttts/data/audio.hpp"

namespace fasttts {

/// Its strings are UTF-8.
struct Clip {
  /// The list's name for it. In a list of paths it is the path below the folder that they all
  /// share, without its extension.
  std::string id;
  AudioSource audio;
  std::string text{};
  std::string speaker{};
};

/// What to do about a bad row or clip: throw `Error`, or leave it out and report it.
enum class OnError { stop, skip };

struct CorpusOptions {
  /// One of `corpus_formats`. Without it, a list that has only one reading is recognised, and any
  /// other is an error that names the formats that fit.
  std::string format{};
  std::string root{};  ///< The folder that relative paths start from, if not the format's usual one
  OnError on_error = OnError::stop;
};

inline constexpr const char* corpus_formats[] = {"ljspeech", "vits", "styletts2", "piper",
                                                 "coqui",    "nemo", "kaldi",     "paths"};

struct Corpus {
  std::vector<Clip> clips;  ///< In the list's order. Their paths are absolute.
  std::string format;
  std::vector<std::string> skipped;  ///< For each bad row: "file:line: cause"
};

/// Reads a list, in UTF-8 or UTF-16, with lines of up to 1 MiB. It opens no audio. Throws `Error`
/// with the file, line and cause, or if no row is good.
Corpus read_corpus(const std::string& path, const CorpusOptions& options = {});

}  // namespace fasttts
