// Launches a kernel that works on tiles.
#pragma once

#include "attention/sums.cuh"
#include "simt/launch.cuh"

namespace fasttts::detail::attention {

template <class Kernel>
void launch_blocks(const char* operation, Cuda where, std::int64_t blocks, const Kernel& kernel) {
  if (blocks > 0)
    simt::launch(operation, where, {blocks, block_threads, kernel.shared_bytes()}, kernel);
}

/// Shorter steps cost more instructions, so `shorter` runs only where it lets a second block share
/// a multiprocessor. One block alone leaves it idle at every barrier.
template <class Usual, class Shorter>
void launch_either(const char* operation, Cuda where, std::int64_t blocks, const Usual& usual,
                   const Shorter& shorter) {
  if constexpr (!std::is_same_v<Usual, Shorter>) {
    const DeviceLimits limits = device_limits(operation);
    const int half =
        limits.shared_bytes_per_multiprocessor / 2 - limits.shared_bytes_reserved_per_block;
    if (usual.shared_bytes() > half && shorter.shared_bytes() <= half)
      return launch_blocks(operation, where, blocks, shorter);
  }
  launch_blocks(operation, where, blocks, usual);
}

}  // namespace fasttts::detail::attention
