// A Kaldi data folder, as ESPnet has: tables with a key, white space and a value on each line.
#include <unordered_map>
#include <unordered_set>

#include "data/formats.hpp"

namespace fasttts::detail {
namespace {

namespace fs = std::filesystem;
using Table = std::unordered_map<std::string, std::string>;

/// Calls `use(key, value)` for each row.
template <class Use>
void for_each_entry(const fs::path& path, RowFaults& faults, Use use) {
  const ListFile list(path, faults);
  std::unordered_set<std::string> keys;
  list.for_each_row([&](const Line& line) {
    std::string_view value = line.text;
    const std::string key = take_word(value);
    if (value.empty()) throw BadRow("there is nothing after the key " + key);
    if (!keys.insert(key).second) throw BadRow("the key " + key + " is also on an earlier line");
    use(key, value);
  });
}

Table table_of(const fs::path& path, RowFaults& faults) {
  Table table;
  for_each_entry(path, faults, [&](const std::string& key, std::string_view value) {
    table.emplace(key, value);
  });
  return table;
}

const std::string& look_up(const Table& table, const std::string& key, const char* file) {
  const auto found = table.find(key);
  if (found == table.end()) throw BadRow(key + " has no good row in " + file);
  return found->second;
}

std::string path_of(std::string_view value) {
  if (value.back() == '|' || value.front() == '|' || value == "-")
    throw BadRow(
        "it is a shell command, which is never run: write the audio to files, and list those");
  const std::size_t colon = value.rfind(':');
  if (colon != std::string_view::npos && is_number(value.substr(colon + 1)))
    throw BadRow("it is an offset into a Kaldi archive: write the audio to files, and list those");
  return std::string(value);
}

/// An end of -1 is the end of the recording.
AudioSource segment_of(std::string_view value, const Table& recordings) {
  AudioSource source{look_up(recordings, take_word(value), "wav.scp")};
  source.offset = seconds_of(take_word(value));
  const double end = seconds_of(take_word(value));
  if (!value.empty()) throw BadRow("it names a channel, but channels are always mixed down");
  if (source.offset < 0 || (end <= source.offset && end != -1))
    throw BadRow("it must start at 0 or later, and end after that");
  if (end != -1) source.duration = end - source.offset;
  return source;
}

}  // namespace

Clips read_kaldi(const fs::path& wav_scp, RowFaults& faults) {
  const fs::path folder = wav_scp.parent_path();
  std::error_code ignored;
  const Table texts = table_of(folder / "text", faults);
  const bool has_speakers = fs::exists(folder / "utt2spk", ignored);
  const Table speakers = has_speakers ? table_of(folder / "utt2spk", faults) : Table();

  Clips clips;
  const auto add = [&](const std::string& id, AudioSource source) {
    clips.push_back({id, std::move(source), look_up(texts, id, "text"),
                     has_speakers ? look_up(speakers, id, "utt2spk") : ""});
  };
  if (!fs::exists(folder / "segments", ignored)) {
    for_each_entry(wav_scp, faults, [&](const std::string& id, std::string_view value) {
      add(id, {path_of(value)});
    });
    return clips;
  }
  Table recordings;
  for_each_entry(wav_scp, faults, [&](const std::string& key, std::string_view value) {
    recordings.emplace(key, path_of(value));
  });
  for_each_entry(folder / "segments", faults, [&](const std::string& id, std::string_view value) {
    add(id, segment_of(value, recordings));
  });
  return clips;
}

}  // namespace fasttts::detail
