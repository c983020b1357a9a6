// A folder as a corpus: the list in it, or else its audio files with any texts beside them.
#include <set>

#include "data/formats.hpp"
#include "data/signatures.hpp"

namespace fasttts::detail {
namespace {

namespace fs = std::filesystem;

struct UsualList {
  const char* name;
  std::string_view format;  ///< It is empty if several formats use the name.
};

constexpr UsualList usual_lists[] = {{"wav.scp", "kaldi"},
                                     {"metadata.csv", ""},
                                     {"metadata.jsonl", "audiofolder"},
                                     {"transcript_utf8.txt", "jsut"},
                                     {"transcripts_utf8.txt", "jsut"},
                                     {"content.txt", "aishell3"},
                                     {"transcript.v.1.4.txt", "kss"},
                                     {"validated.tsv", "common_voice"}};

/// Most files that are not audio have one of these, which saves opening them.
bool is_surely_not_audio(const fs::path& path) {
  const std::set<std::string> kinds{"txt", "lab", "npy", "npz", "pt", "json", "textgrid", "phn"};
  return kinds.count(extension_of(path.native())) > 0;
}

/// Files that may hold the clips' texts, for the warning that they have none.
struct Leads {
  std::set<fs::path> usual_lists, other_lists, texts;

  void add(const fs::path& path) {
    const std::string name = lowered(path.filename().native());
    const auto has = [&](std::string_view part) { return name.find(part) != name.npos; };
    if (name[0] == '.' || has("readme") || has("licen")) return;
    for (const UsualList& list : detail::usual_lists)
      if (name == list.name) usual_lists.insert(path);
    const std::string extension = extension_of(name);
    const bool is_text = extension == "txt" || extension == "lab";
    if (has(".csv") || has(".tsv") || has(".jsonl") || extension == "parquet" ||
        (is_text && (has("metadata") || has("trans"))))
      other_lists.insert(path);
    if (is_text && (texts.empty() || path < *texts.begin())) texts = {path};
  }

  /// It is empty if there are none.
  std::string advice() const {
    if (const auto& lists = usual_lists.empty() ? other_lists : usual_lists; !lists.empty())
      return "For those, give a list such as " + lists.begin()->string();
    if (texts.empty()) return "";
    return "The folder has " + texts.begin()->string() +
           ", but fewer than half of the clips have a text file of their own name beside them";
  }
};

/// The audio files, sorted by path. A recording that is not among them is noted in `faults`.
Clips audio_below(const fs::path& folder, RowFaults& faults, Leads& leads) {
  Clips clips;
  std::set<fs::path> seen{fs::canonical(folder)};  // Symbolic links may form a cycle.
  std::int64_t count = 0;
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::follow_directory_symlink),
       end;
       entry != end; ++entry) {
    ProgressWatcher::report({"files", ++count, 0});
    const fs::path& path = entry->path();
    const std::string name = path.filename();
    if (entry->is_directory()) {
      if (name[0] == '.' || !seen.insert(fs::canonical(path)).second)
        entry.disable_recursion_pending();
      continue;
    }
    if (!has_audio_extension(name)) leads.add(path);
    // Video may lie beside the audio that was taken from it, so it must not stop a run.
    const bool may_be_video = extension_of(name) == "webm" || extension_of(name) == "mp4";
    if (name[0] != '.' && has_audio_extension(name) && !may_be_video) {
      clips.push_back(clip_of(path.native()));
      clips.back().id = id_of(clips.back().audio, folder);
    } else if (const Signature* found = is_surely_not_audio(path) ? nullptr : signature_of(path)) {
      faults.skipped.push_back(path.string() + " " +
                               (found->is_decoded
                                    ? "is a recording, but is hidden or lacks an audio extension"
                                    : advice_to_convert(*found, path)));
    }
  }
  std::sort(clips.begin(), clips.end(),
            [](const Clip& a, const Clip& b) { return a.audio.path < b.audio.path; });
  std::sort(faults.skipped.begin(), faults.skipped.end());
  return clips;
}

/// LibriTTS and the Montreal Forced Aligner keep it beside the clip. VCTK has a tree of its own,
/// with one text for both microphones.
std::optional<fs::path> text_file_of(const fs::path& audio) {
  const std::string stem = audio.stem();
  const fs::path folder = audio.parent_path();
  const fs::path normal = audio.lexically_normal().parent_path();
  const fs::path of_vctk = normal.parent_path().parent_path() / "txt" / normal.filename();
  std::error_code ignored;
  for (const fs::path& path :
       {folder / (stem + ".normalized.txt"), folder / (stem + ".txt"), folder / (stem + ".lab"),
        folder / (stem + ".TXT"), folder / (stem + ".LAB"),
        of_vctk / (stem.substr(0, stem.rfind("_mic")) + ".txt")}) {
    if (fs::is_regular_file(path, ignored)) return path;
  }
  return {};
}

/// A start and an end before the words, as in TIMIT's texts and the labels of HTS and Audacity.
bool starts_with_times(std::string_view line) {
  const std::string start = take_word(line);
  const std::string end = take_word(line);
  const bool is_start = start == "0" || start.find('.') < start.size() - 1;
  return is_start && end.size() >= 4 && !line.empty() &&
         (start + end).find_first_not_of("0123456789.") == std::string::npos;
}

/// The lines are joined by spaces.
std::string text_in(const fs::path& path, RowFaults& faults) {
  const std::size_t earlier = faults.skipped.size();
  const ListFile file(path, faults);
  if (faults.skipped.size() > earlier) return "";
  if (!file.lines().empty() && starts_with_times(file.lines()[0].text)) {
    faults.add(path, file.lines()[0].number, "it starts with times, but must hold only the text");
    return "";
  }
  std::string text;
  for (const Line& line : file.lines()) text += (text.empty() ? "" : " ") + line.text;
  return text;
}

/// A clip's speaker is the first folder of its path that its name starts with, as in LibriTTS's
/// 19/198/19_198_000000_000000.wav and VCTK's p225/p225_001.wav.
std::string speaker_of(const fs::path& audio) {
  const std::string name = audio.filename();
  const fs::path folder = audio.lexically_normal().parent_path();
  for (const std::string speaker : {folder.parent_path().filename(), folder.filename()})
    if (name.rfind(speaker + "_", 0) == 0 || name.rfind(speaker + "-", 0) == 0) return speaker;
  return "";
}

/// Where the user has not asked for texts, a clip that lacks one stays, with a warning.
void add_texts(Clips& clips, bool were_asked_for, RowFaults& faults) {
  RowFaults lenient{OnError::skip};
  Clips kept;
  for (Clip& clip : clips) {
    ProgressWatcher::report(
        {"texts", &clip - clips.data(), static_cast<std::int64_t>(clips.size())});
    RowFaults& own = were_asked_for ? faults : lenient;
    const std::size_t earlier = own.skipped.size();
    if (const auto path = text_file_of(clip.audio.path)) clip.text = text_in(*path, own);
    if (clip.text.empty() && own.skipped.size() == earlier)
      own.add(clip.audio.path + " has no text file, or an empty one");
    clip.speaker = speaker_of(clip.audio.path);
    if (!clip.text.empty() || !were_asked_for) kept.push_back(std::move(clip));
  }
  clips = std::move(kept);
  if (lenient.skipped.empty()) return;
  faults.warnings.push_back(std::to_string(lenient.skipped.size()) +
                            " clips have an empty text. The format text_files makes them bad rows. "
                            "For one, " +
                            lenient.skipped[0]);
}

bool has_text_files(const Clips& clips) {
  int balance = 0;
  for (std::size_t i = 0; i < clips.size(); i += clips.size() / 64 + 1)
    balance += text_file_of(clips[i].audio.path) ? 1 : -1;
  return !clips.empty() && balance >= 0;
}

}  // namespace

std::optional<fs::path> list_in(const fs::path& folder, std::string_view format) {
  if (format == "paths" || format == "text_files") return {};
  for (const UsualList& list : usual_lists) {
    const bool fits = format.empty() || (list.format.empty() && format != "kaldi") ||
                      (!list.format.empty() && format.substr(0, list.format.size()) == list.format);
    if (fits && fs::exists(folder / list.name)) return folder / list.name;
  }
  if (!format.empty())
    fail("read_corpus", folder.string(), " is a folder with no list of the format ", format,
         " under its usual name: give the list itself");
  return {};
}

Clips read_folder(const fs::path& folder, std::string& format, RowFaults& faults) {
  Leads leads;
  Clips clips = audio_below(fs::absolute(folder), faults, leads);
  const bool is_guessed = format.empty();
  if (is_guessed) format = has_text_files(clips) ? "text_files" : "paths";
  if (format == "text_files") add_texts(clips, !is_guessed, faults);
  if (is_guessed && format == "paths" && !leads.advice().empty())
    faults.warnings.push_back("the clips have no texts. " + leads.advice());
  return clips;
}

}  // namespace fasttts::detail
