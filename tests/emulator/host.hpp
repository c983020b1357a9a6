// The state that the emulated runtime's calls share.
#pragma once

#include <cuda_runtime.h>

#include <mutex>
#include <string>

#include "emulator/emulator.hpp"

namespace emulator {

inline constexpr int device_count = 4;

/// Host threads take turns in the runtime. Queued work runs on whichever of them waits for it.
std::unique_lock<std::recursive_mutex> runtime_lock();

/// This thread's, as are the next two.
int current_device();

/// The live `Recording`, or null.
Recording* recording();

/// The innermost open NVTX range, or "".
std::string nvtx_range();

/// Returns `error`, and keeps `why` for cudaGetErrorString.
cudaError_t refuse(cudaError_t error, std::string why);

}  // namespace emulator
