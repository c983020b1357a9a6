// The readers of each kind of list. They leave paths as written, and ids empty if there are none.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>

#include "data/list_file.hpp"

namespace fasttts::detail {

using Clips = std::vector<Clip>;

inline Clip clip_of(std::string_view path, std::string_view text = {},
                    std::string_view speaker = {}, std::string_view language = {}) {
  return {"", {std::string(path)}, std::string(text), std::string(speaker), std::string(language)};
}

/// What a column of a list may hold.
enum class Field : std::uint8_t { id, path, text, speaker, language, offset, duration };

inline constexpr std::array<std::string_view, 7> field_names{
    "id", "path", "text", "speaker", "language", "offset", "duration"};

template <class T>
struct ByField : std::array<T, field_names.size()> {
  T& operator()(Field field) { return (*this)[static_cast<std::size_t>(field)]; }
  const T& operator()(Field field) const { return (*this)[static_cast<std::size_t>(field)]; }
};

/// The column of each field that a list has.
using Places = ByField<std::optional<std::size_t>>;

/// What a header or a JSON object may call each field, in order of preference.
struct Names : ByField<std::vector<std::string>> {
  bool are_required = false;  ///< The user chose them, so the list must have every one.
};

/// Watches a column of start times that the format does not read. If each file has one, it may only
/// say where that file was cut from. If a file has several, its rows are parts of it.
class UnreadTimes {
 public:
  static std::vector<std::string> names() { return {"offset", "start", "start_time"}; }

  void check(const ListFile& list, const std::string& path, std::string_view start) {
    if (starts_.emplace(path, start).first->second != start)
      list.refuse(" has several times for ", path, ", whose unit is not known: name its columns");
  }

 private:
  std::unordered_map<std::string, std::string> starts_;
};

/// Throws `BadRow` if the path or a text that has a place is empty, or for a bad time.
Clip clip_at(const Row& row, const Places& places);

/// These read lists with a clip on each line, whose columns are known by their places.
Clips read_columns(const ListFile& list, std::string_view format);
Clips read_columns(const ListFile& list, const Places& places, std::size_t width);
Clips read_paths(const ListFile& list);
Clips read_jsut(const ListFile& list);
bool is_of_aishell3(std::string_view line);
Clips read_aishell3(const ListFile& list, bool gives_pinyin);

/// These read lists that name their columns. `names_for` also knows "nemo".
Names names_for(std::string_view format);
bool has_header(const ListFile& list, const Names& names);
Clips read_under_header(const ListFile& list, const Names& names, Quotes quotes);
bool is_json(const ListFile& list);
Clips read_json(const ListFile& list, const Names& names);
Clips read_lhotse(const ListFile& list);

Clips read_kaldi(const std::filesystem::path& wav_scp, RowFaults& faults);

/// Every audio file below a folder, with a text file beside each where `format` allows it. That is
/// "paths", "text_files", or empty, in which case it is set.
Clips read_folder(const std::filesystem::path& folder, std::string& format, RowFaults& faults);

/// The list that stands for a folder, if it has one.
std::optional<std::filesystem::path> list_in(const std::filesystem::path& folder,
                                             std::string_view format);

/// Returns the one format that fits the list. If several fit, it throws `Error` and names them.
std::string guess_format(const ListFile& list, const std::string& root);

/// In lower case, without the dot.
std::string extension_of(std::string_view path);
bool has_audio_extension(std::string_view path);

inline bool is_number(std::string_view text) {
  return !text.empty() &&
         std::all_of(text.begin(), text.end(), [](char c) { return c >= '0' && c <= '9'; });
}

/// The value of a whole number of up to 18 digits, which may be written as "-1" or "2.0".
std::optional<std::int64_t> whole_number(std::string_view text);

/// Gives an id to each clip that has none, and makes the paths absolute, by the format's rule.
void resolve_paths(Clips& clips, std::string_view format, const std::filesystem::path& list,
                   const std::string& root);

/// A path as an id: without its extension, and below `folder` if it lies there.
std::string id_of(const AudioSource& source, const std::filesystem::path& folder);

}  // namespace fasttts::detail
