// A list's lines, as UTF-8, however it was saved.
#pragma once

#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "fasttts/core/detail/error.hpp"
#include "fasttts/data/corpus.hpp"

namespace fasttts::detail {

/// Thrown while a row is read. It says only the cause.
class BadRow : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Stops at a bad row, or keeps a note of it.
struct RowFaults {
  OnError on_error;
  std::vector<std::string> skipped{};

  void add(const std::filesystem::path& file, std::int64_t line, const std::string& cause) {
    skipped.push_back(file.string() + ":" + std::to_string(line) + ": " + cause);
    if (on_error == OnError::stop) fail("read_corpus", skipped.back());
  }
};

struct Line {
  std::int64_t number;
  std::string text;  ///< Trimmed, and not empty
};

class ListFile {
 public:
  ListFile(std::filesystem::path path, RowFaults& faults);

  const std::filesystem::path& path() const { return path_; }
  const std::vector<Line>& lines() const { return lines_; }

  /// Calls `read(line)` for each line but the first `skipped`. It may throw `BadRow`.
  template <class Read>
  void each_row(Read read, std::size_t skipped = 0) const {
    for (std::size_t i = skipped; i < lines_.size(); ++i) {
      try {
        read(lines_[i]);
      } catch (const BadRow& bad) {
        faults_.add(path_, lines_[i].number, bad.what());
      }
    }
  }

 private:
  std::filesystem::path path_;
  RowFaults& faults_;
  std::vector<Line> lines_;
};

/// Without the white space, no-break spaces and byte-order marks at its ends.
std::string_view trimmed(std::string_view text);

/// The trimmed columns, less any empty ones at the end.
std::vector<std::string_view> columns_of(std::string_view line, char separator = '|');

}  // namespace fasttts::detail
