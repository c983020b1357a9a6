#pragma once

#include "emulator/emulator.hpp"
#include "support/backend.hpp"

namespace test {

/// Watches a call on the emulator. It must be one launch, with no allocation, copy or host wait.
class OneLaunch {
 public:
  explicit OneLaunch(emulator::LaunchReport& report) : report_(report) {}

  template <class Call>
  void operator()(Call call) const {
    emulator::Recording recording;
    call();
    CHECK(recording.allocations == 0);
    CHECK(recording.copies == 0);
    CHECK(recording.host_waits == 0);
    REQUIRE(recording.launches.size() == 1);
    fasttts::synchronize(where());
    report_ = recording.launches[0];
  }

 private:
  emulator::LaunchReport& report_;
};

inline bool ran(const emulator::LaunchReport& report, const std::string& kernel) {
  return report.kernel.find(kernel) != std::string::npos;
}

}  // namespace test
