// The matrix instructions, for `Float16` and `BFloat16`.
#pragma once

#include <cstdint>

#include "emulator/thread.hpp"

namespace emulator {

void load_matrices(std::uint32_t* matrices, const void* row, bool transposed, Site site);

/// One lane's registers.
struct Product {
  float* sums;
  const std::uint32_t* left;
  std::uint32_t right[2];
};

template <class T>
void multiply_add(Product product, Site site);

template <class T>
std::uint32_t pack_pair(float first, float second);

}  // namespace emulator
