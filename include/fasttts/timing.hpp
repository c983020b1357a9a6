// Where a training step's time goes.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <fstream>
#include <locale>
#include <string>
#include <vector>

#include "fasttts/core/detail/check.hpp"

namespace fasttts {

enum class Phase {
  data,        ///< Waiting for a batch
  compute,     ///< Forward, backward and the optimizer
  all_reduce,  ///< What the backward pass did not hide
  other,       ///< Logging, checkpoints and the like
};

/// Totals over the steps that have ended.
struct StepTimes {
  std::int64_t steps = 0;
  double audio_seconds = 0;
  double data_seconds = 0;
  double compute_seconds = 0;
  double all_reduce_seconds = 0;
  double other_seconds = 0;

  double seconds() const {
    return data_seconds + compute_seconds + all_reduce_seconds + other_seconds;
  }

  /// Unlike the time of a step or an epoch, it can be compared across batch sizes and ranks.
  double audio_seconds_per_second() const { return steps > 0 ? audio_seconds / seconds() : 0; }
};

/// A stopwatch with laps, for one thread. It allocates only when it is made.
///
///     const Batch batch = next();  timer.lap(Phase::data);
///     train_on(batch);             timer.lap(Phase::compute);
///     timer.end_step(seconds_of(batch));
///
/// It reads the host's clock, and never waits. The host runs ahead of a GPU, so there the total
/// over many steps is right, but its split is only if you `synchronize` before each lap.
class StepTimer {
 public:
  /// The trace keeps the last `traced_laps`. Throws `Error` unless that is from 1 to 2^24.
  explicit StepTimer(std::int64_t traced_laps = 1 << 16) {
    detail::Check("StepTimer").range("traced_laps", traced_laps, 1, 1 << 24);
    laps_.resize(traced_laps);
    restart();
  }

  /// Forgets everything, as you would after the first, slow steps.
  void restart() {
    times_ = running_ = {};
    lap_count_ = 0;
    last_ = Clock::now();
  }

  /// Gives `phase` the time since the last lap, or since the start.
  void lap(Phase phase) {
    const Clock::time_point now = Clock::now();
    laps_[lap_count_++ % laps_.size()] = {phase, times_.steps, last_, now};
    running_.*kind_of(phase).total += std::chrono::duration<double>(now - last_).count();
    last_ = now;
  }

  void end_step(double audio_seconds) {
    ++running_.steps;
    running_.audio_seconds += audio_seconds;
    times_ = running_;
  }

  const StepTimes& times() const { return times_; }

  /// For Perfetto or chrome://tracing. The ranks of one host share a clock. Throws `Error` if the
  /// file cannot be written.
  void write_chrome_trace(const std::string& path, int rank = 0) const {
    const auto microseconds = [](Clock::duration time) {
      return std::chrono::duration_cast<std::chrono::microseconds>(time).count();
    };
    std::ofstream file(path);
    file.imbue(std::locale::classic());
    file << R"({"traceEvents": [)";
    const std::size_t first = lap_count_ - std::min(lap_count_, laps_.size());
    for (std::size_t i = first; i < lap_count_; ++i) {
      const Lap& one = laps_[i % laps_.size()];
      const auto began = microseconds(one.began.time_since_epoch());
      file << (i > first ? ",\n" : "\n") << R"({"ph": "X", "name": ")" << kind_of(one.phase).name
           << R"(", "pid": )" << rank << R"(, "tid": 0, "ts": )" << began << R"(, "dur": )"
           << microseconds(one.ended.time_since_epoch()) - began << R"(, "args": {"step": )"
           << one.step << "}}";
    }
    file << "\n]}\n";
    file.close();
    detail::Check("StepTimer").that(file.good(), "cannot write ", path);
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct Lap {
    Phase phase;
    std::int64_t step;
    Clock::time_point began;
    Clock::time_point ended;
  };

  struct Kind {
    const char* name;
    double StepTimes::*total;
  };

  static constexpr Kind kind_of(Phase phase) {
    switch (phase) {
      case Phase::data: return {"data", &StepTimes::data_seconds};
      case Phase::compute: return {"compute", &StepTimes::compute_seconds};
      case Phase::all_reduce: return {"all-reduce", &StepTimes::all_reduce_seconds};
      case Phase::other: break;
    }
    return {"other", &StepTimes::other_seconds};
  }

  std::vector<Lap> laps_;
  std::size_t lap_count_ = 0;
  Clock::time_point last_;
  StepTimes times_;
  StepTimes running_;  ///< With the laps of the step in progress
};

}  // namespace fasttts
