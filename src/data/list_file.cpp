#include "data/list_file.hpp"

#include <algorithm>
#include <utility>

#include "data/text_file.hpp"

namespace fasttts::detail {
namespace {

constexpr std::size_t max_line_bytes = 1 << 20;

}  // namespace

ListFile::ListFile(std::filesystem::path path, RowFaults& faults)
    : path_(std::move(path)), faults_(faults) {
  const Text text = read_text(path_);
  std::string_view rest = text.utf8;
  for (std::int64_t number = 1; !rest.empty(); ++number) {
    ProgressWatcher::report({"lines", number, 0});
    const auto ends_line = [](char c) { return c == '\r' || c == '\n'; };
    const std::string_view line =
        rest.substr(0, std::find_if(rest.begin(), rest.end(), ends_line) - rest.begin());
    rest.remove_prefix(line.size());
    rest.remove_prefix(rest.substr(0, 2) == "\r\n" ? 2 : rest.substr(0, 1).size());

    // No row after one of these two faults could be trusted.
    if (line.find('\0') != line.npos)
      refuse(":", number, ": it has a NUL character, so this is not a list in UTF-8 or UTF-16");
    if (line.size() > max_line_bytes) refuse(":", number, ": the line is over 1 MiB long");
    if (line.find(Text::invalid) != line.npos) {
      faults.add(path_, number,
                 std::string("it is not ") + text.encoding + " text: save the list as UTF-8");
    } else if (const std::string_view row = trimmed(line); !row.empty()) {
      lines_.push_back({number, std::string(row)});
    }
  }
}

}  // namespace fasttts::detail
