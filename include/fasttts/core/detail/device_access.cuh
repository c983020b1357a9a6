// All that `for_each` asks of a GPU. The test emulator replaces this file, as it does the library's
// own primitives.
#pragma once

#include <cstdint>

#include "fasttts/core/detail/for_each.hpp"

namespace fasttts::detail {

__device__ inline std::int64_t thread_in_grid() {
  return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

template <class T>
FASTTTS_HOST_DEVICE T read_element(Device /*space*/, const T* address) {
  return *address;
}

template <class T>
FASTTTS_HOST_DEVICE void write_element(Device /*space*/, T* address, T value) {
  *address = value;
}

}  // namespace fasttts::detail
