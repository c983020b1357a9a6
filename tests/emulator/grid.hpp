// A running launch: the state that the scheduler and the memory accesses share.
#pragma once

#include <cuda_runtime.h>

#include <optional>
#include <vector>

#include "emulator/memory.hpp"
#include "emulator/races.hpp"
#include "emulator/thread.hpp"
#include "emulator/traffic.hpp"

namespace emulator {

struct PendingCopy {
  void* to;
  std::array<std::byte, 16> value;
  int bytes;
  Site site;
};

struct Grid {
  int device;
  Position position;
  Clock& clock;
  Allocation shared;
  std::optional<Traffic> traffic;
  std::vector<std::vector<PendingCopy>> copies;  ///< For each thread of the block
  Allocation* last_used = nullptr;
};

/// The launch that is running. It is a fault to ask outside a kernel.
Grid& running_grid();

/// Runs a whole launch, and counts its traffic if there is a `report`. Throws `Fault`.
void run_grid(const Launch& launch, int device, LaunchReport* report);

}  // namespace emulator
