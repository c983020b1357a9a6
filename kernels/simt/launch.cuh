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

template <class Kernel>
void launch(const char* operation, Cuda where, Grid grid, Kernel kernel) {
  if (grid.shared_bytes > detail::shared_bytes_without_opt_in) {
    // The setting is per device. Asking for all of it means that no two threads can disagree.
    const int most = detail::device_limits(operation).shared_bytes_per_block;
    detail::check_cuda(
        operation,
        cudaFuncSetAttribute(entry<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize, most));
  }
  void* arguments[] = {&kernel};
  detail::check_cuda(
      operation,
      cudaLaunchKernel(entry<Kernel>, dim3(static_cast<unsigned>(grid.blocks)), dim3(grid.threads),
                       arguments, static_cast<std::size_t>(grid.shared_bytes), where.stream));
}

}  // namespace fasttts::simt
