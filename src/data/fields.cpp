#include "data/fields.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "data/list_file.hpp"

namespace fasttts::detail {
namespace {

struct Quoted {
  std::string text;
  std::size_t end;  ///< Where its separator is, or the size of the line
};

/// The field at the start of `rest`, if the whole of it is quoted.
std::optional<Quoted> quoted_field(std::string_view rest, const Dialect& dialect) {
  const std::size_t start = rest.find_first_not_of(' ');
  if (start == rest.npos || rest[start] != '"') return {};
  std::string text;
  for (std::size_t i = start + 1; i < rest.size(); ++i) {
    const bool is_doubled = rest.substr(i, 2) == "\"\"";
    if (rest[i] != '"' || is_doubled) {
      text += rest[i];
      i += is_doubled ? 1 : 0;
      continue;
    }
    const std::size_t end = std::min(rest.find_first_not_of(' ', i + 1), rest.size());
    if (end < rest.size() && rest[end] != dialect.separator) return {};
    return Quoted{std::move(text), end};
  }
  if (dialect.quotes != Quotes::must_close) return {};
  throw BadRow("a quote is not closed, and a text cannot go on to the next line");
}

}  // namespace

Row Dialect::split(std::string_view line) const {
  Row row;
  const bool is_punctuation = separator == ',' || separator == ';';
  bool unquotes_all = quotes != Quotes::where_needed;
  bool spaces_fields = false;
  for (bool has_more = true; has_more;) {
    std::optional<Quoted> quoted = quoted_field(line, *this);
    unquotes_all = unquotes_all || (quoted && row.empty());
    if (quoted && !unquotes_all && quoted->text.find_first_of({'"', separator}) == line.npos)
      quoted.reset();
    const std::size_t end = quoted ? quoted->end : std::min(line.find(separator), line.size());
    row.fields.emplace_back(trimmed(quoted ? quoted->text : line.substr(0, end)));
    has_more = end < line.size();
    line.remove_prefix(end + (has_more ? 1 : 0));

    const bool has_space = line.substr(0, 1) == " ";
    if (row.size() == 1) spaces_fields = has_space;
    row.may_be_cut = row.may_be_cut || (is_punctuation && has_space && !spaces_fields && !quoted);
  }
  row.ends_with_separator = row.size() > 1 && row.fields.back().empty();
  while (!row.empty() && row.fields.back().empty()) row.fields.pop_back();
  return row;
}

void Row::require_whole() const {
  if (may_be_cut) throw BadRow("its text seems to hold the separator: put that text in quotes");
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

std::string take_word(std::string_view& rest) {
  std::string word(rest.substr(0, rest.find_first_of(" \t")));
  rest = trimmed(rest.substr(word.size()));
  return word;
}

std::string lowered(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

double seconds_of(std::string_view text) {
  double seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(seconds))
    throw BadRow("\"" + std::string(text) + "\" is not a number of seconds, such as 1.5");
  return seconds;
}

}  // namespace fasttts::detail
