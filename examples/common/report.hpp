// What the user sees while an example runs.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <utility>
#include <vector>

namespace example {

/// `std::snprintf` for a line of a message.
template <class... Values>
std::string formatted(const char* format, Values... values) {
  char line[256];
  std::snprintf(line, sizeof line, format, values...);
  return line;
}

class Report {
 public:
  /// With no `log` it only keeps the record.
  explicit Report(std::FILE* log = nullptr) : log_(log) {}

  void skip(const std::string& what, const std::string& reason) {
    skipped.push_back(what + ": " + reason);
    line("Skipped " + skipped.back());
  }

  void warn(const std::string& what, const std::string& reason) {
    warnings.push_back(what + ": " + reason);
    line("Warning: " + warnings.back());
  }

  void line(const std::string& text) const {
    if (log_ != nullptr)
      std::fprintf(log_, "%s%s\n", on_terminal() ? "\r\033[K" : "", text.c_str());
  }

  /// A terminal shows a counter in place. A file gets a line every ten seconds.
  void progress(const char* what, std::size_t done, std::size_t total) {
    if (log_ == nullptr || seconds_since(shown_) < (on_terminal() ? 0.1 : 10)) return;
    shown_ = Clock::now();
    std::fprintf(log_, on_terminal() ? "\r\033[K%s %zu/%zu" : "%s %zu/%zu\n", what, done, total);
  }

  /// Charges the time since the last call to `stage`.
  void charge(const std::string& stage) {
    auto found = std::find_if(stages.begin(), stages.end(),
                              [&](const auto& entry) { return entry.first == stage; });
    if (found == stages.end()) found = stages.insert(found, {stage, 0});
    found->second += seconds_since(std::exchange(charged_, Clock::now()));
  }

  /// Prints the time of each stage, and the speed.
  void summarize(const char* verb, std::size_t clips, double audio_seconds) const {
    if (log_ != nullptr && on_terminal()) std::fputs("\r\033[K", log_);
    double total = 0;
    for (const auto& [stage, seconds] : stages) {
      std::printf("  %-9s %8.3f s\n", stage.c_str(), seconds);
      total += seconds;
    }
    std::printf("%s %zu clips and skipped %zu: %.1f s of audio in %.2f s, ", verb, clips,
                skipped.size(), audio_seconds, total);
    std::printf("%.0f audio-seconds per second\n", audio_seconds / total);
  }

  std::vector<std::string> skipped;
  std::vector<std::string> warnings;
  std::vector<std::pair<std::string, double>> stages;

 private:
  using Clock = std::chrono::steady_clock;

  static double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  bool on_terminal() const { return isatty(fileno(log_)) != 0; }

  std::FILE* log_;
  Clock::time_point shown_ = Clock::now();
  Clock::time_point charged_ = Clock::now();
};

}  // namespace example
