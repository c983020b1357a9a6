// Where a training step's time goes.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "fasttts/core/error.hpp"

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
/// It reads the host's clock, and never waits. The host runs ahead of a GPU, so with a GPU the
/// total over many steps is right, but its split among the phases is right only if you
/// `synchronize` before each lap.
class StepTimer {
 public:
  /// The trace keeps the last `traced_laps`. Throws `Error` unless that is from 1 to 2^24.
  explicit StepTimer(std::int64_t traced_laps = 1 << 16);

  /// Forgets everything, as you would after the first, slow steps.
  void restart();

  /// Gives `phase` the time since the last lap, or since the start.
  void lap(Phase phase);

  void end_step(double audio_seconds);

  const StepTimes& times() const { return times_; }

  /// Writes the laps as a file for Perfetto or chrome://tracing. The ranks of one host share a
  /// clock. Throws `Error` if the file cannot be written.
  void write_chrome_trace(const std::string& path, int rank = 0) const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Lap {
    Phase phase;
    std::int64_t step;
    Clock::time_point began;
    Clock::time_point ended;
  };

  std::vector<Lap> laps_;
  std::size_t lap_count_ = 0;
  Clock::time_point last_;
  StepTimes times_;
  StepTimes running_;  ///< With the laps of the step in progress
};

}  // namespace fasttts

#include "fasttts/timing/detail/step_timer.hpp"
