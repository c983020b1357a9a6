#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>

namespace fasttts::detail {

/// Lets a thread wait for what others change without locks. It spins briefly and then sleeps. The
/// mutex is touched only when someone is asleep.
class EventCount {
 public:
  using Clock = std::chrono::steady_clock;

  /// Wakes the waiting threads. Call it after the change.
  void notify() {
    // Both sides modify the counter, so either this sees the sleeper, or the sleeper sees the
    // change.
    if (sleepers_.fetch_add(0, std::memory_order_acq_rel) == 0) return;
    const std::lock_guard lock(mutex_);
    woken_.notify_all();
  }

  /// Returns whether `ready()` came true before the deadline.
  template <class Ready>
  bool wait(Ready ready, std::optional<Clock::time_point> deadline = {}) {
    if (ready()) return true;
    const Clock::time_point start = Clock::now();
    const bool came = spin(ready) || sleep(ready, deadline);
    waited_.fetch_add((Clock::now() - start).count(), std::memory_order_relaxed);
    return came;
  }

  /// The total time of the waits that have ended.
  double seconds_waited() const {
    return std::chrono::duration<double>(Clock::duration(waited_.load(std::memory_order_relaxed)))
        .count();
  }

 private:
  /// Spins for a few microseconds, which is about what a sleep would cost.
  template <class Ready>
  static bool spin(Ready& ready) {
    for (int turn = 0; turn < 128; ++turn) {
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
      if (ready()) return true;
    }
    return false;
  }

  template <class Ready>
  bool sleep(Ready& ready, std::optional<Clock::time_point> deadline) {
    std::unique_lock lock(mutex_);
    sleepers_.fetch_add(1, std::memory_order_acq_rel);
    const bool came =
        deadline ? woken_.wait_until(lock, *deadline, ready) : (woken_.wait(lock, ready), true);
    sleepers_.fetch_sub(1, std::memory_order_relaxed);
    return came;
  }

  std::atomic<int> sleepers_{0};
  std::atomic<Clock::rep> waited_{0};
  std::mutex mutex_;
  std::condition_variable woken_;
};

}  // namespace fasttts::detail
