#include "common/corpus.hpp"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <stdexcept>

#include "common/text.hpp"

namespace example {
namespace {

std::u32string read_text(const std::filesystem::path& list) {
  try {
    if (std::filesystem::is_directory(list)) {
      throw std::runtime_error("it is a folder: give the list in it, such as metadata.csv");
    }
    std::ifstream file(list, std::ios::binary);
    if (!file) throw std::runtime_error(std::strerror(errno));
    return decode(std::string(std::istreambuf_iterator<char>(file), {}));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error("cannot read " + list.string() + ": " + error.what());
  }
}

std::vector<std::u32string_view> split(std::u32string_view text, std::u32string_view separators) {
  std::vector<std::u32string_view> parts;
  for (;;) {
    const std::size_t end = text.find_first_of(separators);
    parts.push_back(text.substr(0, end));
    if (end == std::u32string_view::npos) return parts;
    text.remove_prefix(end + (text.substr(end, 2) == U"\r\n" ? 2 : 1));
  }
}

}  // namespace

std::vector<Entry> read_ljspeech(const std::filesystem::path& list, Report& report) {
  const std::u32string text = read_text(list);
  std::vector<Entry> clips;
  std::map<std::string, int> line_of_id;
  int line = 0;
  for (const std::u32string_view row : split(text, U"\r\n")) {
    ++line;
    std::vector<std::u32string> columns;
    for (const auto column : split(row, U"|")) columns.push_back(squeeze_spaces(column));
    while (!columns.empty() && columns.back().empty()) columns.pop_back();
    if (columns.empty()) continue;

    Entry clip;
    clip.id = to_utf8(columns.front());
    clip.audio = list.parent_path() / "wavs" / (clip.id + ".wav");
    clip.tokens = columns.back();
    const std::string place = "line " + std::to_string(line);
    if (columns.size() == 1) {
      report.skip(place, "it has no text after a \"|\"");
    } else if (columns.size() > 3) {
      report.skip(place, "it has " + std::to_string(columns.size()) + " columns, not 2 or 3");
    } else if (const auto [first, is_new] = line_of_id.emplace(clip.id, line); !is_new) {
      report.skip(place, clip.id + " is also on line " + std::to_string(first->second));
    } else {
      clips.push_back(std::move(clip));
    }
  }
  if (clips.empty()) {
    throw std::runtime_error(list.string() +
                             " has no rows of the form id|text or id|raw|normalised");
  }
  return clips;
}

}  // namespace example
