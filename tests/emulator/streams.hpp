#pragma once

#include <cuda_runtime.h>

#include <functional>

namespace emulator {

/// Queues work. It runs only when something waits for it, and may throw `Fault`.
void submit(cudaStream_t stream, std::function<void()> work);

}  // namespace emulator
