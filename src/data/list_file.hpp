// The lines of a list, in UTF-8 whatever the file's encoding and line endings.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "data/fields.hpp"
#include "fasttts/core/detail/error.hpp"
#include "fasttts/data/corpus.hpp"
#include "fasttts/data/detail/progress.hpp"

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
  std::vector<std::string> warnings{};

  void add(const std::string& fault) {
    skipped.push_back(fault);
    if (on_error == OnError::stop) fail("read_corpus", fault);
  }

  void add(const std::filesystem::path& file, std::int64_t line, const std::string& cause) {
    add(file.string() + ":" + std::to_string(line) + ": " + cause);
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

  /// Up to 1,000 lines, evenly spaced through the list.
  std::vector<std::string_view> sample() const {
    std::vector<std::string_view> chosen;
    for (std::size_t i = 0; i < lines_.size(); i += lines_.size() / 1000 + 1)
      chosen.emplace_back(lines_[i].text);
    return chosen;
  }

  template <class Test>
  bool most_lines(Test test) const {
    const std::vector<std::string_view> chosen = sample();
    return 2 * static_cast<std::size_t>(std::count_if(chosen.begin(), chosen.end(), test)) >
           chosen.size();
  }

  /// Throws `Error` for the list as a whole, even where bad rows are skipped.
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... cause) const {
    fail("read_corpus", path_.string(), cause...);
  }

  void warn(const std::string& cause) const { faults_.warnings.push_back(path_.string() + cause); }

  /// Calls `read(line)` for each line but the first `skipped`. It may throw `BadRow`.
  template <class Read>
  void for_each_row(Read read, std::size_t skipped = 0) const {
    for (std::size_t i = skipped; i < lines_.size(); ++i) {
      ProgressWatcher::report(
          {"rows", static_cast<std::int64_t>(i), static_cast<std::int64_t>(lines_.size())});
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

}  // namespace fasttts::detail
