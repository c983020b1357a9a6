// The matrix instructions, for `Float16`, `BFloat16` and `Tf32`.
#pragma once

#include <cstdint>

#include "emulator/thread.hpp"
#include "fasttts/core/detail/arithmetic.hpp"

namespace emulator {

struct Tf32 {
  std::uint32_t bits;

  explicit operator float() const { return fasttts::detail::bit_cast<float>(bits & ~0x1fffU); }
};

Tf32 round_to_tf32(float value);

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
