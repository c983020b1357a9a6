#include "emulator/tensor_cores.hpp"

#include <cmath>

#include "emulator/emulator.hpp"
#include "emulator/fault.hpp"
#include "emulator/memory.hpp"
#include "fasttts/core/half.hpp"

namespace emulator {
namespace {

struct MatrixLoad {
  std::uint32_t* matrices;
  std::uint16_t row[8];
};

template <bool transposed>
void distribute_rows(const WarpOperands& lanes) {
  const auto element = [&](int matrix, int row, int column) -> std::uint32_t {
    if (transposed) std::swap(row, column);
    return static_cast<const MatrixLoad*>(lanes[8 * matrix + row])->row[column];
  };
  for (int lane = 0; lane < 32; ++lane) {
    for (int matrix = 0; matrix < 4; ++matrix) {
      static_cast<MatrixLoad*>(lanes[lane])->matrices[matrix] =
          element(matrix, lane / 4, lane % 4 * 2) | element(matrix, lane / 4, lane % 4 * 2 + 1)
                                                        << 16;
    }
  }
}

template <class T>
float element_of(std::uint32_t word, int index) {
  return static_cast<float>(
      fasttts::detail::bit_cast<T>(static_cast<decltype(T::bits)>(word >> 16 * index)));
}

template <class T>
void multiply(const WarpOperands& lanes) {
  constexpr int per_word = 4 / sizeof(T);
  constexpr int depth = 8 * per_word;
  float left[16][depth];
  float right[depth][8];
  for (int lane = 0; lane < 32; ++lane) {
    const auto& own = *static_cast<const Product*>(lanes[lane]);
    for (int i = 0; i < per_word; ++i) {
      const int row = lane / 4;
      const int column = lane % 4 * per_word + i;
      for (int m = 0; m < 4; ++m)
        left[row + m % 2 * 8][column + m / 2 * depth / 2] = element_of<T>(own.left[m], i);
      for (int m = 0; m < 2; ++m)
        right[column + m * depth / 2][row] = element_of<T>(own.right[m], i);
    }
  }
  float sums[16][8] = {};
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < depth; ++k) {
      for (int column = 0; column < 8; ++column)
        sums[row][column] += left[row][k] * right[k][column];
    }
  }
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < 4; ++i) {
      static_cast<Product*>(lanes[lane])->sums[i] +=
          sums[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
    }
  }
}

}  // namespace

Tf32 round_to_tf32(float value) {
  if (model().architecture < 80) fault("rounding to TF32 needs sm_80");
  const auto bits = fasttts::detail::bit_cast<std::uint32_t>(value);
  return {(std::isnan(value) ? bits | 0x400000U : bits + 0x1000U) & ~0x1fffU};
}

void load_matrices(std::uint32_t* matrices, const void* row, bool transposed, Site site) {
  if (!is_shared_address(row)) fault(site.text(), ": matrices must be loaded from shared memory");
  MatrixLoad load{matrices, {}};
  read(row, load.row, sizeof load.row, site);
  meet(site, &load, transposed ? distribute_rows<true> : distribute_rows<false>);
}

template <class T>
void multiply_add(Product product, Site site) {
  if (!std::is_same_v<T, fasttts::Float16> && model().architecture < 80) {
    fault(site.text(), ": a product in bfloat16 or TF32 needs sm_80");
  }
  meet(site, &product, multiply<T>);
}

template <class T>
std::uint32_t pack_pair(float first, float second) {
  return T(first).bits | std::uint32_t{T(second).bits} << 16;
}

template void multiply_add<fasttts::Float16>(Product, Site);
template void multiply_add<fasttts::BFloat16>(Product, Site);
template void multiply_add<Tf32>(Product, Site);
template std::uint32_t pack_pair<fasttts::Float16>(float, float);
template std::uint32_t pack_pair<fasttts::BFloat16>(float, float);

}  // namespace emulator
