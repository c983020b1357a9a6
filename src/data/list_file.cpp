#include "data/list_file.hpp"

#include <rapidjson/stringbuffer.h>

#include <algorithm>
#include <utility>

#include "data/text_file.hpp"

namespace fasttts::detail {
namespace {

constexpr int max_line_characters = 1 << 20;

/// No row after such a fault could be trusted, so it is an error even where bad rows are skipped.
[[noreturn]] void refuse(const std::filesystem::path& path, std::int64_t line, const char* cause) {
  fail("read_corpus", path.string(), ":", line, ": ", cause);
}

}  // namespace

ListFile::ListFile(std::filesystem::path path, RowFaults& faults)
    : path_(std::move(path)), faults_(faults) {
  // Lines are split as the text is decoded, so that a huge file that is not a list fails at once.
  TextFile file(path_);
  rapidjson::StringBuffer line;
  char32_t character = file.next();
  for (std::int64_t number = 1; character != TextFile::end_of_file; ++number) {
    line.Clear();
    bool is_valid = true;
    for (int count = 0;
         character != '\n' && character != '\r' && character != TextFile::end_of_file;
         character = file.next()) {
      if (character == 0)
        refuse(path_, number, "it has a NUL character, so this is not a list in UTF-8 or UTF-16");
      if (++count > max_line_characters) refuse(path_, number, "the line is over 1 MiB long");
      if (character == TextFile::invalid) {
        is_valid = false;
      } else {
        rapidjson::UTF8<>::Encode(line, character);
      }
    }
    if (!is_valid) {
      faults.add(path_, number,
                 std::string("it is not ") + file.encoding() + " text: save the list as UTF-8");
    } else if (const std::string_view text = trimmed({line.GetString(), line.GetSize()});
               !text.empty()) {
      lines_.push_back({number, std::string(text)});
    }
    if (std::exchange(character, file.next()) == '\r' && character == '\n') character = file.next();
  }
}

std::string_view trimmed(std::string_view text) {
  // The last three are a no-break space, an ideographic space and a byte-order mark.
  constexpr std::string_view blanks[] = {" ",    "\t",       "\v",           "\f",
                                         "\x1a", "\xc2\xa0", "\xe3\x80\x80", "\xef\xbb\xbf"};
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : blanks) {
      if (text.substr(0, blank.size()) == blank) text.remove_prefix(blank.size());
      if (text.size() >= blank.size() && text.substr(text.size() - blank.size()) == blank)
        text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::vector<std::string_view> columns_of(std::string_view line, char separator) {
  std::vector<std::string_view> columns;
  for (std::size_t start = 0, end = 0; start <= line.size(); start = end + 1) {
    end = std::min(line.find(separator, start), line.size());
    columns.push_back(trimmed(line.substr(start, end - start)));
  }
  while (!columns.empty() && columns.back().empty()) columns.pop_back();
  return columns;
}

}  // namespace fasttts::detail
