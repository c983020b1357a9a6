// `for_each` on a GPU. Include this from a .cu file, and link `FastTTS::cuda` and the CUDA runtime.
#pragma once

#if defined(__NVCC__) && !defined(__CUDACC_RELAXED_CONSTEXPR__)
#error "fasttts::for_each needs nvcc's --expt-relaxed-constexpr, which FastTTS::cuda sets in CMake"
#endif

#include "fasttts/core/detail/for_each.cuh"
#include "fasttts/core/for_each.hpp"

namespace fasttts {

template <std::size_t Rank, class Operation>
void for_each(Cuda where, const std::array<std::int64_t, Rank>& shape, const Operation& operation) {
  detail::launch_for_each(where, shape, operation);
}

}  // namespace fasttts
