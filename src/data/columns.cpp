#include "data/columns.hpp"

#include <charconv>
#include <map>
#include <set>

namespace fasttts::detail {
namespace {

bool ends_with(std::string_view text, std::string_view end) {
  return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}

/// Scripts that put no spaces between words take three bytes for a character. Two such characters
/// count as a word.
std::size_t words_in(std::string_view text) {
  const auto starts_three_bytes = [](char c) { return (c & 0xf0) == 0xe0; };
  return std::max<std::size_t>(1 + std::count(text.begin(), text.end(), ' '),
                               std::count_if(text.begin(), text.end(), starts_three_bytes) / 2);
}

bool is_sentence(std::string_view text) {
  constexpr std::string_view stops[] = {".", "!", "?", "。", "！", "？", "।"};
  const bool has_stop = std::any_of(std::begin(stops), std::end(stops),
                                    [&](std::string_view stop) { return ends_with(text, stop); });
  return words_in(text) >= (has_stop ? 2 : 4);
}

bool is_token_ids(std::string_view text) {
  return text.find(' ') != text.npos && text.find_first_not_of("0123456789 ") == text.npos;
}

bool is_file(std::string_view text) {
  const std::set<std::string> stored{"npy", "npz", "pt", "pth", "pkl", "bin", "lab", "textgrid"};
  return has_audio_extension(text) || stored.count(extension_of(text)) > 0;
}

bool is_language(std::string_view text) {
  const std::size_t letters = std::min(text.find_first_of("-_"), text.size());
  return letters >= 2 && letters <= 4 && text.size() <= 12 &&
         lowered(text).find_first_not_of("abcdefghijklmnopqrstuvwxyz-_") == text.npos;
}

}  // namespace

std::optional<std::int64_t> whole_number(std::string_view text) {
  const std::size_t point = text.find('.');
  if (point != text.npos && text.find_first_not_of('0', point + 1) == text.npos)
    text = text.substr(0, point);
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || text.size() > 18) return {};
  return number;
}

Columns::Columns(const ListFile& list, Quotes quotes) : dialect_{'|', quotes} {
  const std::vector<std::string_view> lines = list.sample();
  const auto lines_with = [&](char separator) {
    const auto has = [&](std::string_view line) { return line.find(separator) != line.npos; };
    return static_cast<std::size_t>(std::count_if(lines.begin(), lines.end(), has));
  };
  // Texts hold commas and semicolons, so "|" needs only half of the lines.
  for (const char separator : Dialect::separators) {
    if (2 * lines_with(separator) + (separator == '|' ? 1 : 0) <= lines.size()) continue;
    if (separator != '|') dialect_ = {separator, Quotes::always};
    break;
  }

  std::map<std::size_t, int> counts;
  for (const std::string_view line : lines) {
    if (Row row = dialect_.split(line); !row.empty()) {
      ++counts[row.size()];
      rows_.push_back(std::move(row));
    }
  }
  if (counts.size() > 1) counts.erase(1);  // These are titles, or rows that lack their texts.
  std::size_t usual = 0;
  for (const Row& row : rows_) usual = counts[row.size()] > counts[usual] ? row.size() : usual;
  const auto is_unusual = [&](const Row& row) { return row.size() != usual; };
  rows_.erase(std::remove_if(rows_.begin(), rows_.end(), is_unusual), rows_.end());
}

Column Columns::operator[](std::size_t index) const {
  const auto most = [&](auto test) {
    return most_rows([&](const Row& row) { return static_cast<bool>(test(row[index])); });
  };
  Column column{rows_.size()};
  std::set<std::string_view> values;
  for (const Row& row : rows_) {
    values.insert(row[index]);
    column.mean_bytes += static_cast<double>(row[index].size()) / static_cast<double>(rows_.size());
  }
  column.is_numbers = most(whole_number);
  column.is_labels = column.is_numbers || 2 * values.size() <= rows_.size();
  column.is_phrases =
      !column.is_labels && most([](std::string_view text) { return words_in(text) >= 2; });
  column.is_token_ids = most(is_token_ids);
  column.is_sentences = most(is_sentence) && !column.is_token_ids;
  column.is_files = most(is_file);
  column.is_audio = most(has_audio_extension);
  column.is_languages = most(is_language);
  return column;
}

}  // namespace fasttts::detail
