// Judges what the columns of a list with no header hold, from a sample of its rows.
#pragma once

#include "data/formats.hpp"

namespace fasttts::detail {

/// What is true of most of a column's values.
struct Column {
  std::size_t count = 0;
  double mean_bytes = 0;
  bool is_numbers = false;
  bool is_labels = false;     ///< The values are numbers, or a few values repeat.
  bool is_phrases = false;    ///< They differ, and have several words or many ideographs.
  bool is_sentences = false;  ///< They are too long to be names.
  bool is_token_ids = false;  ///< Each is several numbers, with spaces between them.
  bool is_files = false;
  bool is_audio = false;
  bool is_languages = false;  ///< They are codes such as "EN" or "zh-CN".
};

class Columns {
 public:
  /// The separator is the first that most lines have. `quotes` holds for "|": a list with any other
  /// separator is CSV.
  Columns(const ListFile& list, Quotes quotes);

  const Dialect& dialect() const { return dialect_; }

  /// The most common number of columns. In a tie, the number that occurs first wins.
  std::size_t width() const { return rows_.empty() ? 0 : rows_[0].size(); }

  /// The sampled rows that have that number.
  const std::vector<Row>& rows() const { return rows_; }

  Column operator[](std::size_t index) const;

  template <class Test>
  bool most_rows(Test test) const {
    return 2 * static_cast<std::size_t>(std::count_if(rows_.begin(), rows_.end(), test)) >
           rows_.size();
  }

 private:
  Dialect dialect_;
  std::vector<Row> rows_;
};

}  // namespace fasttts::detail
