// The lines of a list, in UTF-8 whatever the file's encoding and line endings.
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

/// A reader throws this for a bad row, with the cause. `ListFile` adds the file and the line.
class BadRow : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws at a bad row or records it, as `on_error` says.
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
  void for_each_row(Read read, std::size_t skipped = 0) const {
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

/// Returns the text without white space, no-break spaces and byte-order marks at its ends.
std::string_view trimmed(std::string_view text);

/// Splits a line into trimmed columns, and drops the empty columns at its end.
std::vector<std::string_view> columns_of(std::string_view line, char separator = '|');

}  // namespace fasttts::detail
