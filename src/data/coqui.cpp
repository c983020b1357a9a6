// A CSV file with a header, as Coqui and F5-TTS have.
#include <optional>

#include "data/formats.hpp"

namespace fasttts::detail {
namespace {

/// If `rest` starts with a whole quoted field, takes it and its separator. A quote that only starts
/// a field, as in `"Yes," he said`, is ordinary text.
std::optional<std::string> take_quoted(std::string_view& rest, char separator) {
  const std::size_t start = rest.find_first_not_of(' ');
  if (start == std::string_view::npos || rest[start] != '"') return {};
  std::string field;
  for (std::size_t i = start + 1; i < rest.size(); ++i) {
    const bool is_doubled = rest.substr(i, 2) == "\"\"";
    if (rest[i] != '"' || is_doubled) {
      field += rest[i];
      i += is_doubled ? 1 : 0;
      continue;
    }
    const std::size_t end = std::min(rest.find_first_not_of(' ', i + 1), rest.size());
    if (end < rest.size() && rest[end] != separator) return {};
    rest.remove_prefix(std::min(end + 1, rest.size()));
    return field;
  }
  throw BadRow("a quote is not closed, and a text cannot go on to the next line");
}

/// Splits a row into fields, and drops the empty fields at its end.
std::vector<std::string> fields_of(std::string_view rest, char separator) {
  std::vector<std::string> fields;
  while (!rest.empty()) {
    std::optional<std::string> field = take_quoted(rest, separator);
    if (!field) {
      field = rest.substr(0, rest.find(separator));
      rest.remove_prefix(std::min(field->size() + 1, rest.size()));
    }
    fields.emplace_back(trimmed(*field));
  }
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
  return fields;
}

struct Header {
  char separator = '|';
  std::vector<std::string> names;

  explicit Header(const ListFile& list) {
    if (list.lines().empty()) return;
    const std::string& line = list.lines()[0].text;
    if (const std::size_t found = line.find_first_of("|\t;,"); found != std::string::npos)
      separator = line[found];
    names = fields_of(line, separator);
    for (std::string& name : names) {
      for (char& c : name)
        c = c == ' ' ? '_' : c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    }
  }

  bool has(const char* name) const { return std::count(names.begin(), names.end(), name) == 1; }
  std::string field(const std::vector<std::string>& row, const char* name) const {
    const auto index =
        static_cast<std::size_t>(std::find(names.begin(), names.end(), name) - names.begin());
    return index < row.size() ? row[index] : "";
  }
};

}  // namespace

bool has_coqui_header(const ListFile& list) try {
  const Header header(list);
  return header.has("audio_file") && header.has("text");
} catch (const BadRow&) {
  return false;
}

Clips read_coqui(const ListFile& list) {
  if (list.lines().empty()) return {};
  if (!has_coqui_header(list)) {
    fail("read_corpus", list.path().string(), ":", list.lines()[0].number,
         ": the header must name audio_file and text, once each");
  }
  const Header header(list);
  Clips clips;
  const auto read = [&](const Line& line) {
    const std::vector<std::string> row = fields_of(line.text, header.separator);
    if (row.empty() || line.text == list.lines()[0].text)
      return;  // Joined lists repeat the header.
    if (row.size() > header.names.size()) {
      throw BadRow("it has " + std::to_string(row.size()) + " columns, but the header has " +
                   std::to_string(header.names.size()));
    }
    for (const char* name : {"audio_file", "text"}) {
      if (header.field(row, name).empty()) throw BadRow(std::string("it has no ") + name);
    }
    clips.push_back(clip_of(header.field(row, "audio_file"), header.field(row, "text"),
                            header.field(row, "speaker_name")));
  };
  list.for_each_row(read, 1);
  return clips;
}

}  // namespace fasttts::detail
