// The warp-wide matrix instructions. Their lane layouts are the PTX manual's, and
// tests/simt/tensor_cores_test.cu holds them to CuTe's.
//
// The unit is an 8 x 8 matrix of 16-bit elements, spread over a warp at one word to a lane: lane
// 4 * g + t has row g, columns 2 * t and 2 * t + 1. In TF32 it is 8 x 4, and the lane has column t.
//
// Each traps on an architecture that lacks it: before sm_75, and for bfloat16 and TF32 before
// sm_80.
#pragma once

#include "simt/primitives.cuh"

namespace fasttts::simt {

/// A float32 with 10 bits of mantissa. Tensor cores would truncate a float that had more.
struct Tf32 {
  std::uint32_t bits;
};

/// Rounds to nearest, ties away from zero.
template <>
FASTTTS_DEVICE Tf32 from_float<Tf32>(float value) {
  Tf32 result{};
#if __CUDA_ARCH__ >= 800
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(result.bits) : "f"(value));
#else
  __trap();
#endif
  return result;
}

/// PTX does not say what the unused bits hold.
FASTTTS_DEVICE float to_float(Tf32 value) { return __uint_as_float(value.bits & ~0x1fffU); }

/// Loads four matrices from shared memory. Lane 8 * m + r gives the address of row r of matrix m,
/// aligned to 16 bytes.
FASTTTS_DEVICE void load_matrices(std::uint32_t (&matrices)[4], const void* row) {
#if __CUDA_ARCH__ >= 750
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
               : "r"(static_cast<unsigned>(__cvta_generic_to_shared(row)))
               : "memory");
#else
  __trap();
#endif
}

/// The same, with each matrix transposed.
FASTTTS_DEVICE void load_matrices_transposed(std::uint32_t (&matrices)[4], const void* row) {
#if __CUDA_ARCH__ >= 750
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
               : "r"(static_cast<unsigned>(__cvta_generic_to_shared(row)))
               : "memory");
#else
  __trap();
#endif
}

/// sums[16,8] += left[16,16] * right[8,16]^T, or with a depth of 8 in TF32. The matrices of `left`
/// run down and then across. Lane 4 * g + t has the sums of rows g and then g + 8, at columns 2 * t
/// and 2 * t + 1.
template <class T>
FASTTTS_DEVICE void multiply_add(float (&sums)[4], const std::uint32_t (&left)[4],
                                 std::uint32_t right_low, std::uint32_t right_high) {
#define FASTTTS_MMA(shape, type, operands)                                               \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type                   \
               ".f32 {%0, %1, %2, %3}, " operands ", {%0, %1, %2, %3};"                  \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])              \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right_low), \
                 "r"(right_high))
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, Float16>) {
    FASTTTS_MMA("m16n8k16", "f16", "{%4, %5, %6, %7}, {%8, %9}");
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    FASTTTS_MMA("m16n8k16", "bf16", "{%4, %5, %6, %7}, {%8, %9}");
  } else {
    FASTTTS_MMA("m16n8k8", "tf32", "{%4, %5, %6, %7}, {%8, %9}");
  }
#elif __CUDA_ARCH__ >= 750
  if constexpr (std::is_same_v<T, Float16>) {
    FASTTTS_MMA("m16n8k8", "f16", "{%4, %5}, {%8}");
    FASTTTS_MMA("m16n8k8", "f16", "{%6, %7}, {%9}");
  } else {
    __trap();
  }
#else
  __trap();
#endif
#undef FASTTTS_MMA
}

/// Two neighbours in a row as one word, each rounded to nearest, ties to even.
template <class T>
FASTTTS_DEVICE std::uint32_t pack_pair(float first, float second) {
  std::uint32_t word;
  if constexpr (std::is_same_v<T, Float16>) {
    const __half2 pair = __floats2half2_rn(first, second);
    memcpy(&word, &pair, sizeof word);
  } else {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(first, second);
    memcpy(&word, &pair, sizeof word);
  }
  return word;
}

}  // namespace fasttts::simt
