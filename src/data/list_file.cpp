#include "data/list_file.hpp"

#include <algorithm>
#include <utility>

#include "data/text_file.hpp"

namespace fasttts::detail {
namespace {

constexpr std::size_t max_line_bytes = 1 << 20;

/// No row after such a fault could be trusted, so it is an error even where bad rows are skipped.
[[noreturn]] void refuse(const std::filesystem::path& path, std::int64_t line, const char* cause) {
  fail("read_corpus", path.string(), ":", line, ": ", cause);
}

}  // namespace

ListFile::ListFile(std::filesystem::path path, RowFaults& faults)
    : path_(std::move(path)), faults_(faults) {
  const Text text = read_text(path_);
  std::string_view rest = text.utf8;
  for (std::int64_t number = 1; !rest.empty(); ++number) {
    const auto ends_line = [](char c) { return c == '\r' || c == '\n'; };
    const std::string_view line =
        rest.substr(0, std::find_if(rest.begin(), rest.end(), ends_line) - rest.begin());
    rest.remove_prefix(line.size());
    rest.remove_prefix(rest.substr(0, 2) == "\r\n" ? 2 : rest.substr(0, 1).size());

    if (line.find('\0') != line.npos)
      refuse(path_, number, "it has a NUL character, so this is not a list in UTF-8 or UTF-16");
    if (line.size() > max_line_bytes) refuse(path_, number, "the line is over 1 MiB long");
    if (line.find(Text::invalid) != line.npos) {
      faults.add(path_, number,
                 std::string("it is not ") + text.encoding + " text: save the list as UTF-8");
    } else if (const std::string_view row = trimmed(line); !row.empty()) {
      lines_.push_back({number, std::string(row)});
    }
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
