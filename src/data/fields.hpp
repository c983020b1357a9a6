// Splits the lines of a delimited list into fields.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fasttts::detail {

/// When the quotes around a whole field are CSV's, and not a part of its text. A quote that only
/// starts a field, as in `"Yes," he said`, is always text.
enum class Quotes {
  /// Only if the field could not have been written without them, or the row's first field has them.
  where_needed,
  always,
  /// The same, and a quote that is never closed is a bad row.
  must_close,
};

struct Row {
  std::vector<std::string> fields;  ///< Trimmed, and without the empty ones at the end
  bool ends_with_separator = false;

  /// A comma or semicolon between two later fields has a space after it, as in prose, and the first
  /// has none.
  bool may_be_cut = false;

  std::size_t size() const { return fields.size(); }
  bool empty() const { return fields.empty(); }

  /// It is empty beyond the last field.
  std::string_view operator[](std::size_t index) const {
    return index < size() ? std::string_view(fields[index]) : std::string_view();
  }

  /// Throws `BadRow` if `may_be_cut`.
  void require_whole() const;
};

struct Dialect {
  /// In order of preference.
  static constexpr std::string_view separators = "|\t;,";

  char separator = '|';
  Quotes quotes = Quotes::where_needed;

  Row split(std::string_view line) const;
};

/// Returns the text without white space, no-break spaces and byte-order marks at its ends.
std::string_view trimmed(std::string_view text);

/// Removes the first word from `rest`, with the white space after it, and returns that word.
std::string take_word(std::string_view& rest);

/// Lowers ASCII's letters.
std::string lowered(std::string_view text);

/// Throws `BadRow` unless the whole text is a finite number.
double seconds_of(std::string_view text);

}  // namespace fasttts::detail
