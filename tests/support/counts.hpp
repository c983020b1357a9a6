#pragma once

#include <functional>

#include "emulator/emulator.hpp"
#include "support/call.hpp"

namespace test {

/// Makes a call on the emulator. It must not allocate, copy or wait.
inline std::vector<emulator::LaunchReport> launches_of(const std::function<void()>& call) {
  emulator::Recording recording;
  call();
  CHECK(recording.allocations == 0);
  CHECK(recording.copies == 0);
  CHECK(recording.host_waits == 0);
  fasttts::synchronize(where());
  return recording.launches;
}

inline Watcher one_launch(emulator::LaunchReport& report) {
  return [&report](const std::function<void()>& call) {
    const std::vector<emulator::LaunchReport> launches = launches_of(call);
    REQUIRE(launches.size() == 1);
    report = launches[0];
  };
}

inline bool ran(const emulator::LaunchReport& report, const std::string& kernel) {
  return report.kernel.find(kernel) != std::string::npos;
}

}  // namespace test
