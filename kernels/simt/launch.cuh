// The one way to launch. A kernel is a struct: its members are the arguments, its call operator is
// the body, and `max_threads` and `min_blocks` are its launch bounds.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "core/runtime.hpp"
#include "simt/simt.cuh"

namespace fasttts::simt {

template <class Kernel>
__global__ void __launch_bounds__(Kernel::max_threads, Kernel::min_blocks)
    entry(const __grid_constant__ Kernel kernel) {
  kernel();
}

struct Grid {
  std::int64_t blocks;
  int threads;
  std::int64_t shared_bytes = 0;
};

/// The setting is per device. It is changed only once, since that can wait for copies in flight.
template <class Kernel>
void allow_all_shared_memory(const char* operation) {
  const int most = detail::device_limits(operation).shared_bytes_per_block;
  cudaFuncAttributes now{};
  detail::check_cuda(operation, cudaFuncGetAttributes(&now, entry<Kernel>));
  if (now.maxDynamicSharedSizeBytes == most) return;
  detail::check_cuda(
      operation,
      cudaFuncSetAttribute(entry<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize, most));
}

/// The architecture, such as 80, whose instructions the kernel has on the current device. That may
/// be older than the device's own.
template <class Kernel>
int compiled_architecture(const char* operation) {
  cudaFuncAttributes attributes{};
  detail::check_cuda(operation, cudaFuncGetAttributes(&attributes, entry<Kernel>));
  return attributes.ptxVersion;
}

template <class Kernel>
void launch(const char* operation, Cuda where, Grid grid, Kernel kernel) {
  if (grid.shared_bytes > detail::shared_bytes_without_opt_in)
    allow_all_shared_memory<Kernel>(operation);
  void* arguments[] = {&kernel};
  // CUDA 12.0 cannot deduce the function's type.
  const cudaError_t result = cudaLaunchKernel<void(Kernel)>(
      entry<Kernel>, dim3(static_cast<unsigned>(grid.blocks)), dim3(grid.threads), arguments,
      static_cast<std::size_t>(grid.shared_bytes), where.stream);
  detail::check_cuda(operation, result);
}

}  // namespace fasttts::simt
