// Lets a caller follow a long scan, and stop it. `FastTTS::audio` defines these.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

namespace fasttts::detail {

struct Progress {
  const char* things;  ///< What is being counted, in the plural
  std::int64_t done;
  std::int64_t total;  ///< 0 if it is not known
};

/// While one exists, long work on its thread calls `watch` about ten times a second. An exception
/// from `watch` ends that work.
class ProgressWatcher {
 public:
  static constexpr std::chrono::milliseconds interval{100};

  explicit ProgressWatcher(std::function<void(const Progress&)> watch);
  ~ProgressWatcher();
  ProgressWatcher(const ProgressWatcher&) = delete;
  ProgressWatcher& operator=(const ProgressWatcher&) = delete;

  /// Tells this thread's watcher, if it has one and that is due.
  static void report(const Progress& progress);

 private:
  std::function<void(const Progress&)> watch_;
  std::chrono::steady_clock::time_point due_;
  ProgressWatcher* outer_;
};

}  // namespace fasttts::detail
