// With tensor_cores.cuh, every CUDA intrinsic and line of PTX that the kernels use.
//
// The test emulator replaces these two files, so each primitive stays a line or two and has a
// conformance test in tests/simt. Kernels reach memory only through them, and warp-wide primitives
// need all 32 lanes.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "fasttts/core/half.hpp"

#define FASTTTS_DEVICE __device__ __forceinline__
#define FASTTTS_UNROLL _Pragma("unroll")
#define FASTTTS_ROLLED _Pragma("unroll 1")

namespace fasttts::simt {

// Grids and blocks are one-dimensional.
FASTTTS_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
FASTTTS_DEVICE int block_index() { return static_cast<int>(blockIdx.x); }
FASTTTS_DEVICE int block_size() { return static_cast<int>(blockDim.x); }
FASTTTS_DEVICE int grid_size() { return static_cast<int>(gridDim.x); }

/// `value`, with its origin hidden from the compiler. What a loop derives from it is then found
/// again on each pass, and not kept in registers throughout.
template <class Word>
FASTTTS_DEVICE Word opaque(Word value) {
  asm volatile("" : "+r"(value));
  return value;
}

FASTTTS_DEVICE void sync_warp() { __syncwarp(); }
FASTTTS_DEVICE void sync_block() { __syncthreads(); }
FASTTTS_DEVICE bool sync_block_any(bool vote) { return __syncthreads_or(vote) != 0; }

/// A block barrier that warps with different roles may reach from different places in the code,
/// which __syncthreads does not allow.
FASTTTS_DEVICE void sync_roles() {
  asm volatile("barrier.sync 1, %0;" ::"r"(blockDim.x) : "memory");
}

/// `value` as lane `source` has it. Shuffles do not order memory accesses.
template <class T>
FASTTTS_DEVICE T shuffle(T value, int source) {
  return __shfl_sync(0xffffffffU, value, source);
}

/// `value` as the lane below has it. Lane 0 keeps its own.
template <class T>
FASTTTS_DEVICE T shuffle_up(T value) {
  return __shfl_up_sync(0xffffffffU, value, 1);
}

/// The block's dynamic shared memory, aligned to 16 bytes.
FASTTTS_DEVICE std::byte* shared_memory() {
  extern __shared__ uint4 dynamic_shared[];
  return reinterpret_cast<std::byte*>(dynamic_shared);
}

/// One access to global or shared memory, aligned to sizeof(T).
template <class T>
FASTTTS_DEVICE T load(const T* address) {
  return *address;
}

template <class T>
FASTTTS_DEVICE void store(T* address, detail::NonDeduced<T> value) {
  *address = value;
}

/// Predicated accesses. The emulator cannot tell which accesses of an unrolled loop go together if
/// lanes skip some behind an `if`.
template <class T>
FASTTTS_DEVICE T load_if(bool wanted, const T* address, detail::NonDeduced<T> otherwise) {
  return wanted ? *address : otherwise;
}

/// A predicated load of 16 or 32 bits, padded with zeros. To pad what `load_if` gives would take
/// an instruction that waits for the load.
template <class Word>
FASTTTS_DEVICE std::uint32_t load_bits_if(bool wanted, const Word* address) {
  return wanted ? std::uint32_t{*address} : 0U;
}

template <class T>
FASTTTS_DEVICE void store_if(bool wanted, T* address, detail::NonDeduced<T> value) {
  if (wanted) *address = value;
}

/// `address + stride`, in global memory, as one 64-bit addition. In an unrolled loop the compiler
/// would otherwise rebuild each address from its index, in five instructions.
template <class T>
FASTTTS_DEVICE T* advanced(T* address, std::int64_t stride) {
  asm("add.s64 %0, %0, %1;" : "+l"(address) : "l"(stride * std::int64_t{sizeof(T)}));
  __builtin_assume(__isGlobal(address));
  return address;
}

/// `address + index * stride`, in global memory, as one instruction. The compiler would often widen
/// both factors first, and then multiply in 64 bits.
FASTTTS_DEVICE std::byte* indexed(std::byte* address, int index, int stride) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(address) : "r"(index), "r"(stride));
  __builtin_assume(__isGlobal(address));
  return address;
}

/// Whether `copy_async` is asynchronous. Where it is not, copies pass through registers. Use this
/// constant for launch bounds, and not in host code.
#if __CUDA_ARCH__ >= 800
inline constexpr bool copies_are_asynchronous = true;
#else
inline constexpr bool copies_are_asynchronous = false;
#endif

/// Starts a copy from global to shared memory. It has landed, for this thread alone, after
/// `wait_for_copies`. Before sm_80 it is a plain copy.
FASTTTS_DEVICE void copy_async(float* shared, const float* global) {
#if __CUDA_ARCH__ >= 800
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to),
               "l"(__cvta_generic_to_global(global))
               : "memory");
#else
  *shared = *global;
#endif
}

/// The same for 16 aligned bytes, which skip the L1 cache. Unless they are `wanted`, it reads
/// nothing and writes zeros.
FASTTTS_DEVICE void copy_16_async(void* shared, const void* global, bool wanted) {
#if __CUDA_ARCH__ >= 800
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to),
               "l"(__cvta_generic_to_global(global)), "r"(wanted ? 16 : 0)
               : "memory");
#else
  *static_cast<uint4*>(shared) = wanted ? *static_cast<const uint4*>(global) : uint4{};
#endif
}

FASTTTS_DEVICE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

FASTTTS_DEVICE int popcount(std::uint32_t bits) { return __popc(bits); }
FASTTTS_DEVICE int leading_zeros(std::uint32_t bits) { return __clz(static_cast<int>(bits)); }

/// One instruction, within 2 units in the last place. A subnormal counts as zero.
FASTTTS_DEVICE float approximate_sqrt(float value) {
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

/// The same, and exact for whole numbers.
FASTTTS_DEVICE float approximate_exp2(float value) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

/// One instruction, within 2^-22 from 0.5 to 2, and elsewhere within 2 units in the last place.
FASTTTS_DEVICE float approximate_log2(float value) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

/// One instruction, within 1 unit in the last place.
FASTTTS_DEVICE float approximate_reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

FASTTTS_DEVICE void sincospi(float half_turns, float* sine, float* cosine) {
  sincospif(half_turns, sine, cosine);
}

FASTTTS_DEVICE float to_float(float value) { return value; }
FASTTTS_DEVICE float to_float(std::int16_t value) { return value; }
FASTTTS_DEVICE float to_float(Float16 value) { return __half2float(__ushort_as_half(value.bits)); }
FASTTTS_DEVICE float to_float(BFloat16 value) {
  return __uint_as_float(unsigned{value.bits} << 16);
}

/// Rounds to nearest, ties to even.
template <class T>
FASTTTS_DEVICE T from_float(float value) {
  T result;
  if constexpr (std::is_same_v<T, Float16>) {
    result.bits = __half_as_ushort(__float2half_rn(value));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    result.bits = __nv_bfloat16_raw(__float2bfloat16_rn(value)).x;
  } else {
    result = value;
  }
  return result;
}

}  // namespace fasttts::simt
