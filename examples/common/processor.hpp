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

}  // namespace example
