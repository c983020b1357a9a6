#pragma once

#include <cstdio>
#include <fasttts/core.hpp>
#include <string>

namespace example {

/// Calls `use(where, name)` for the GPU if there is one and it is allowed, and else for the CPU.
template <class Use>
void on_best_processor([[maybe_unused]] bool cpu_only, Use use) {
#ifdef FASTTTS_HAS_CUDA
  if (!cpu_only && fasttts::cuda_device_count() > 0)
    return use(fasttts::Cuda{}, fasttts::cuda_device_name());
  if (const std::string problem = cpu_only ? "" : fasttts::cuda_driver_problem(); !problem.empty())
    std::fprintf(stderr, "Warning: the CPU is used, because %s.\n", problem.c_str());
#endif
  use(fasttts::Cpu{}, std::string("the CPU, with ") + fasttts::simd_target());
}

/// Whether there is a GPU, but no cuBLAS to multiply matrices on it. If so, it prints a warning.
inline bool gpu_lacks_cublas() {
#ifdef FASTTTS_HAS_CUDA
  if (fasttts::cuda_device_count() == 0) return false;
  try {
    const fasttts::Blas<fasttts::Device> blas(fasttts::Cuda{});
  } catch (const fasttts::Error& error) {
    std::fprintf(stderr, "Warning: the CPU is used, because of this error. %s.\n", error.what());
    return true;
  }
#endif
  return false;
}

}  // namespace example
