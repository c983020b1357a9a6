#include "fasttts/data/corpus.hpp"

#include <set>

#include "data/formats.hpp"
#include "fasttts/core/detail/check.hpp"

namespace fasttts {
namespace {

namespace fs = std::filesystem;
using namespace detail;

/// Every audio file below the folder, sorted by path. Hidden files and folders are skipped.
Clips clips_below(const fs::path& folder) {
  Clips clips;
  std::set<fs::path> seen{fs::canonical(folder)};  // Symbolic links may form a cycle.
  for (fs::recursive_directory_iterator
           entry(fs::absolute(folder), fs::directory_options::follow_directory_symlink),
       end;
       entry != end; ++entry) {
    const bool was_visited =
        entry->is_directory() && !seen.insert(fs::canonical(entry->path())).second;
    if (was_visited || entry->path().filename().native()[0] == '.') {
      entry.disable_recursion_pending();
    } else if (has_audio_extension(entry->path().native()) && !entry->is_directory()) {
      clips.push_back(clip_of(entry->path().native()));
    }
  }
  std::sort(clips.begin(), clips.end(),
            [](const Clip& a, const Clip& b) { return a.audio.path < b.audio.path; });
  return clips;
}

/// Returns the list in a folder, or an empty path if the folder's audio files are the corpus.
fs::path list_in(const fs::path& folder, const std::string& format) {
  const bool has_kaldi = fs::exists(folder / "wav.scp");
  if (format == "kaldi" || (format.empty() && has_kaldi)) return folder / "wav.scp";
  if (format != "paths" && fs::exists(folder / "metadata.csv")) return folder / "metadata.csv";
  Check("read_corpus")
      .that(format.empty() || format == "paths", folder.string(),
            " is a folder with no metadata.csv: give the list itself");
  return {};
}

void read_list(const fs::path& path, const CorpusOptions& options, RowFaults& faults,
               Corpus& corpus) {
  std::string& format = corpus.format;
  if (format.empty() && path.extension() == ".scp") format = "kaldi";
  if (format == "kaldi") {
    corpus.clips = read_kaldi(path, faults);
  } else {
    const ListFile list(path, faults);
    if (format.empty()) format = guess_format(list, options.root);
    corpus.clips = format == "coqui"   ? read_coqui(list)
                   : format == "nemo"  ? read_nemo(list)
                   : format == "paths" ? read_paths(list)
                                       : read_columns(list, format);
  }
  resolve_paths(corpus.clips, format, path, options.root);
}

void check_options(const Check& check, const std::string& path, const CorpusOptions& options) {
  check.that(!path.empty() && path.find('\0') == std::string::npos,
             "the path is empty, or has a NUL character");
  check.that(options.root.empty() || fs::is_directory(options.root), "root is ", options.root,
             ", which is not a folder");
  std::string known;
  for (const char* format : corpus_formats) {
    if (options.format.empty() || options.format == format) return;
    known += (known.empty() ? "" : ", ") + std::string(format);
  }
  check.that(false, "format is \"", options.format, "\", but must be one of ", known);
}

}  // namespace

Corpus read_corpus(const std::string& path, const CorpusOptions& options) try {
  const Check check("read_corpus");
  check_options(check, path, options);
  RowFaults faults{options.on_error};
  Corpus corpus{{}, options.format, {}};
  if (const fs::path list = fs::is_directory(path) ? list_in(path, options.format) : fs::path(path);
      !list.empty()) {
    read_list(list, options, faults, corpus);
  } else {
    corpus = {clips_below(path), "paths", {}};
  }
  check.that(!corpus.clips.empty(), path, " has no clips",
             faults.skipped.empty() ? "" : ". The first bad row is " + faults.skipped[0]);
  name_clips(corpus.clips);
  corpus.skipped = std::move(faults.skipped);
  return corpus;
} catch (const fs::filesystem_error& error) {
  fail("read_corpus", "cannot read ", error.path1().empty() ? path : error.path1().string(), ": ",
       error.code().message());
}

}  // namespace fasttts
