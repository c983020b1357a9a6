// The lists that trainers keep their corpora in. docs/data.md describes each format.
// Link `FastTTS::audio`.
#pragma once

#include <string>
#include <vector>

#include "fasttts/data/audio.hpp"

namespace fasttts {

/// Its strings are UTF-8.
struct Clip {
  /// The list's name for it. If the list has none, it is the path as written, without its
  /// extension, and without the list's own folder. No other row affects it.
  std::string id;
  AudioSource audio;
  std::string text{};
  std::string speaker{};
  std::string language{};
};

/// What to do about a bad row or clip: throw `Error`, or leave it out and report it.
enum class OnError { stop, skip };

struct CorpusOptions {
  /// One of `corpus_formats`. Without it, a list that has only one reading is recognised, and any
  /// other is an error that names the formats that fit.
  std::string format{};
  std::string root{};  ///< The folder that relative paths start from, if not the format's usual one
  OnError on_error = OnError::stop;

  /// For any other delimited list: what each column holds, such as {"path", "_", "text"}. The
  /// fields are id, path, text, speaker, language, offset and duration, and "_" is ignored. If the
  /// list has a header or is JSON, give its names instead: {"path=file", "text=sentence"}.
  std::vector<std::string> columns{};
};

inline constexpr const char* corpus_formats[] = {
    "ljspeech", "vits",  "styletts2",  "piper",           "coqui",       "nemo",
    "kaldi",    "paths", "gpt_sovits", "common_voice",    "audiofolder", "lhotse",
    "kss",      "jsut",  "aishell3",   "aishell3_pinyin", "text_files",  "table"};

struct Corpus {
  std::vector<Clip> clips;  ///< In the list's order. Their paths are absolute.
  std::string format;

  /// For each bad row, "file:line: cause". For a folder, also each recording that is not a clip.
  std::vector<std::string> skipped;
  std::vector<std::string> warnings{};  ///< Such as that some clips have no text
};

/// Reads a list, in UTF-8 or UTF-16 and maybe gzipped, with lines of up to 1 MiB. It decodes no
/// audio. Throws `Error` with the file, line and cause, or if no row is good.
Corpus read_corpus(const std::string& path, const CorpusOptions& options = {});

}  // namespace fasttts
