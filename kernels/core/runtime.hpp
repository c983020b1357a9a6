// The host side of the CUDA runtime, as launchers use it.
#pragma once

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include "fasttts/core/cuda.hpp"

namespace fasttts::detail {

inline constexpr int shared_bytes_without_opt_in = 48 * 1024;

/// Turns a failed CUDA call into an `Error` in the name of `operation`.
void check_cuda(const char* operation, cudaError_t result);

int current_device(const char* operation);

struct DeviceLimits {
  int multiprocessors;
  int shared_bytes_per_block;  ///< With the opt-in
  int shared_bytes_per_multiprocessor;
  int shared_bytes_reserved_per_block;
};

/// The limits of the current device.
DeviceLimits device_limits(const char* operation);

/// Shows an operation by name in Nsight, for as long as this object lives.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name) { nvtxRangePushA(name); }
  ~NvtxRange() { nvtxRangePop(); }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
};

}  // namespace fasttts::detail
