// Stands in for kernels/simt/tensor_cores.cuh, which says what each instruction does.
#pragma once

#include "emulator/tensor_cores.hpp"
#include "simt/primitives.cuh"

namespace fasttts::simt {

using emulator::Tf32;

template <>
inline Tf32 from_float<Tf32>(float value) {
  return emulator::round_to_tf32(value);
}

inline void load_matrices(std::uint32_t (&matrices)[4], const void* row, Site site = Site::here()) {
  emulator::load_matrices(matrices, row, false, site);
}

inline void load_matrices_transposed(std::uint32_t (&matrices)[4], const void* row,
                                     Site site = Site::here()) {
  emulator::load_matrices(matrices, row, true, site);
}

template <class T>
void multiply_add(float (&sums)[4], const std::uint32_t (&left)[4], std::uint32_t right_low,
                  std::uint32_t right_high, Site site = Site::here()) {
  emulator::multiply_add<T>({sums, left, {right_low, right_high}}, site);
}

template <class T>
std::uint32_t pack_pair(float first, float second) {
  return emulator::pack_pair<T>(first, second);
}

}  // namespace fasttts::simt
