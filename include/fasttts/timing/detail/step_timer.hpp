// The definitions for <fasttts/timing.hpp>.
#pragma once

#include <algorithm>
#include <fstream>
#include <locale>

#include "fasttts/core/detail/check.hpp"
#include "fasttts/timing.hpp"

namespace fasttts {
namespace detail {

struct PhaseInfo {
  const char* name;
  double StepTimes::*total;
};

constexpr PhaseInfo info_of(Phase phase) {
  switch (phase) {
    case Phase::data: return {"data", &StepTimes::data_seconds};
    case Phase::compute: return {"compute", &StepTimes::compute_seconds};
    case Phase::all_reduce: return {"all-reduce", &StepTimes::all_reduce_seconds};
    case Phase::other: break;
  }
  return {"other", &StepTimes::other_seconds};
}

}  // namespace detail

inline StepTimer::StepTimer(std::int64_t traced_laps) {
  detail::Check("StepTimer").range("traced_laps", traced_laps, 1, 1 << 24);
  laps_.resize(traced_laps);
  restart();
}

inline void StepTimer::restart() {
  times_ = running_ = {};
  lap_count_ = 0;
  last_ = Clock::now();
}

inline void StepTimer::lap(Phase phase) {
  const Clock::time_point now = Clock::now();
  laps_[lap_count_++ % laps_.size()] = {phase, times_.steps, last_, now};
  running_.*detail::info_of(phase).total += std::chrono::duration<double>(now - last_).count();
  last_ = now;
}

inline void StepTimer::end_step(double audio_seconds) {
  ++running_.steps;
  running_.audio_seconds += audio_seconds;
  times_ = running_;
}

inline void StepTimer::write_chrome_trace(const std::string& path, int rank) const {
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
    file << (i > first ? ",\n" : "\n") << R"({"ph": "X", "name": ")"
         << detail::info_of(one.phase).name << R"(", "pid": )" << rank << R"(, "tid": 0, "ts": )"
         << began << R"(, "dur": )" << microseconds(one.ended.time_since_epoch()) - began
         << R"(, "args": {"step": )" << one.step << "}}";
  }
  file << "\n]}\n";
  file.close();
  detail::Check("StepTimer").that(file.good(), "cannot write ", path);
}

}  // namespace fasttts
