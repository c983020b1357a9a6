#pragma once

#include <cuda_runtime.h>

#include <functional>

/// A place in a stream.
struct CUevent_st {
  CUstream_st* stream = nullptr;
  std::size_t position = 0;
};

namespace emulator {

/// Queues work. It runs only when something waits for it, and may throw `Fault`.
void submit(cudaStream_t stream, std::function<void()> work);

/// The same, for work that holds its stream up, and is tried again, until it returns true.
void submit_blocking(cudaStream_t stream, std::function<bool()> work);

/// Runs a stream as far as it can towards a place, and returns whether it got there.
bool advance(CUevent_st place);

}  // namespace emulator
