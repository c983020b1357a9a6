#pragma once

#include <algorithm>
#include <vector>

#include "emulator/emulator.hpp"

namespace test {

/// The blocks of the hungriest launch for which a multiprocessor has the shared memory.
inline std::int64_t fewest_blocks(const std::vector<emulator::LaunchReport>& launches) {
  const emulator::Model& gpu = emulator::model();
  const int reserved = gpu.shared_bytes_per_multiprocessor - gpu.shared_bytes_per_block;
  std::int64_t most = 0;
  for (const auto& launch : launches) most = std::max(most, launch.shared_bytes);
  return gpu.shared_bytes_per_multiprocessor / (most + reserved);
}

}  // namespace test
