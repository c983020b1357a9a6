#pragma once

#include <cuda_runtime.h>

#include <deque>
#include <functional>
#include <memory>
#include <vector>

namespace emulator {
struct CapturePoint;
}

/// A place in a stream.
struct CUevent_st {
  CUstream_st* stream = nullptr;
  std::size_t position = 0;
  std::shared_ptr<const emulator::CapturePoint> captured{};  ///< If it was recorded in a capture
};

struct CUstream_st {
  int device;
  std::deque<std::function<bool()>> queue{};
  std::size_t finished = 0;
  bool is_running = false;  ///< Its work may run another stream, whose work waits for this one.
  std::shared_ptr<const emulator::CapturePoint> captured{};  ///< While it is being captured

  CUevent_st end() { return {this, finished + queue.size()}; }
};

namespace emulator {

/// Null is the current device's default stream. The caller holds the runtime's lock.
CUstream_st& resolve(cudaStream_t stream);

/// Queues work, or adds it to the stream's capture. It runs only when something waits for it, and
/// may throw `Fault`.
void submit(cudaStream_t stream, std::function<void()> work);

/// The same, for work that holds its stream up, and is tried again, until it returns true.
void submit_blocking(cudaStream_t stream, std::function<bool()> work);

/// Runs a stream as far as it can towards a place, and returns whether it got there.
bool advance(const CUevent_st& place);

/// The same, with a fault as an error code. It is not a call of the CUDA runtime, so it does not
/// invalidate a capture.
cudaError_t query(const CUevent_st& place);

/// The ends of a device's streams that have work, with the newest stream first.
std::vector<CUevent_st> busy_streams(int device);

}  // namespace emulator
