// Lists in a temporary folder.
#pragma once

#include "support/audio.hpp"
#include "support/backend.hpp"
#include "support/data.hpp"

namespace test {

using fasttts::OnError;
using Strings = std::vector<std::string>;

struct Lists {
  TemporaryFolder folder;

  fasttts::Corpus read(const std::string& format, const std::string& text,
                       OnError on_error = OnError::stop) const {
    return fasttts::read_corpus(
        write_bytes(folder / (format == "kaldi" ? "wav.scp" : "list"), text),
        {format, "", on_error});
  }

  /// "id;path;text;speaker" for each clip, and any language, with the path from the folder.
  Strings rows(const fasttts::Corpus& corpus) const {
    Strings all;
    for (const fasttts::Clip& clip : corpus.clips) {
      const std::string path =
          std::filesystem::path(clip.audio.path).lexically_relative(folder / "");
      all.push_back(clip.id + ";" + path + ";" + clip.text + ";" + clip.speaker +
                    (clip.language.empty() ? "" : ";" + clip.language));
    }
    return all;
  }

  void touch(const std::string& path) const { write_bytes(folder / path, "x"); }
};

}  // namespace test
