#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "emulator/emulator.hpp"
#include "emulator/thread.hpp"

namespace emulator {

/// Counts sectors and bank conflicts. Lanes run one at a time, so it rebuilds a warp's requests:
/// between two barriers or shuffles, each lane's n-th access from one line belongs to the same
/// request.
class Traffic {
 public:
  explicit Traffic(LaunchReport& report) : report_(report) {}

  void record(Site site, const void* address, int bytes, int lane, bool takes_part);

  /// Call it when all lanes of the warp have stopped.
  void flush();

 private:
  /// Each lane's address, or 0 if it takes no part.
  using Request = std::array<std::uintptr_t, 32>;

  struct Instruction {
    Site site;
    bool shared;
    int bytes;
    std::array<std::size_t, 32> executions{};
    std::vector<Request> requests{};
  };

  static int sectors(Request request);
  static int conflicts(const Request& request, int bytes);

  LaunchReport& report_;
  std::vector<Instruction> instructions_;
};

}  // namespace emulator
