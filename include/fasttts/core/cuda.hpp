#pragma once

#include <string>

#include "fasttts/core/view.hpp"

// What cudaStream_t points to. It is declared here so that users need no CUDA header.
struct CUstream_st;

namespace fasttts {

/// Queues an operation on a CUDA stream of the current device, and returns without waiting.
/// Link `FastTTS::cuda`.
struct Cuda {
  using Space = Device;

  /// A cudaStream_t. Null is the default stream.
  CUstream_st* stream = nullptr;
};

/// The number of GPUs. It is 0, and no error, on a machine with no GPU, no driver, or a driver that
/// is too old.
int cuda_device_count();

/// If the driver is too old for this build, a message that gives both versions. Otherwise empty.
std::string cuda_driver_problem();

/// The name of the current GPU.
std::string cuda_device_name();

/// Waits for everything queued on the stream. Throws `Error` if any of it failed.
void synchronize(Cuda where);

}  // namespace fasttts
