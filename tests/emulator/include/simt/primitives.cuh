// Stands in for kernels/simt/primitives.cuh, which says what each primitive does.
// A defaulted `Site` argument tells the emulator which line of a kernel is calling.
#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "emulator/thread.hpp"
#include "fasttts/core/half.hpp"

#define FASTTTS_DEVICE inline
#define FASTTTS_UNROLL
#define FASTTTS_ROLLED

namespace fasttts::simt {

using emulator::Meeting;
using emulator::Site;

inline int thread_index() { return emulator::position().thread; }
inline int block_index() { return emulator::position().block; }
inline int block_size() { return emulator::position().threads; }
inline int grid_size() { return emulator::position().blocks; }

template <class Word>
Word opaque(Word value) {
  return value;
}

inline void sync_warp(Site site = Site::here()) { emulator::meet(Meeting::sync_warp, site); }
inline void sync_block(Site site = Site::here()) { emulator::meet(Meeting::sync_block, site); }
inline void sync_roles(Site site = Site::here()) { emulator::meet(Meeting::sync_roles, site); }

inline bool sync_block_any(bool vote, Site site = Site::here()) {
  return emulator::meet(Meeting::sync_block, site, vote ? 1 : 0) != 0;
}

template <class T>
T shuffle(T value, int source, Site site = Site::here()) {
  const auto bits = detail::bit_cast<std::uint32_t>(value);
  return detail::bit_cast<T>(emulator::meet(Meeting::shuffle, site, bits, source & 31));
}

template <class T>
T shuffle_up(T value, Site site = Site::here()) {
  const int lane = thread_index() % 32;
  return shuffle(value, lane > 0 ? lane - 1 : 0, site);
}

inline std::byte* shared_memory() { return emulator::shared_memory(); }

template <class T>
inline constexpr bool is_one_access = sizeof(T) == alignof(T) && sizeof(T) >= 2 && sizeof(T) <= 16;

template <class T>
T load(const T* address, Site site = Site::here()) {
  static_assert(is_one_access<T>);
  T value;
  emulator::read(address, &value, sizeof(T), site);
  return value;
}

template <class T>
void store(T* address, detail::NonDeduced<T> value, Site site = Site::here()) {
  static_assert(is_one_access<T>);
  emulator::write(address, &value, sizeof(T), site);
}

template <class T>
T load_if(bool wanted, const T* address, detail::NonDeduced<T> otherwise,
          Site site = Site::here()) {
  if (wanted) return load(address, site);
  emulator::sit_out(address, sizeof(T), site);
  return otherwise;
}

template <class Word>
std::uint32_t load_bits_if(bool wanted, const Word* address, Site site = Site::here()) {
  return load_if(wanted, address, 0, site);
}

template <class T>
void store_if(bool wanted, T* address, detail::NonDeduced<T> value, Site site = Site::here()) {
  if (wanted) return store(address, value, site);
  emulator::sit_out(address, sizeof(T), site);
}

template <class T>
T* advanced(T* address, std::int64_t stride) {
  return detail::bit_cast<T*>(detail::bit_cast<std::uintptr_t>(address) + stride * sizeof(T));
}

inline std::byte* indexed(std::byte* address, int index, int stride) {
  return advanced(address, std::int64_t{index} * stride);
}

inline constexpr bool copies_are_asynchronous = true;

inline void copy_async(float* shared, const float* global, Site site = Site::here()) {
  emulator::start_copy(shared, global, sizeof(float), site);
}

inline void copy_16_async(void* shared, const void* global, bool wanted, Site site = Site::here()) {
  if (!wanted) emulator::sit_out(global, 16, site);
  emulator::start_copy(shared, wanted ? global : nullptr, 16, site);
}

inline void wait_for_copies() { emulator::land_copies(); }

inline int popcount(std::uint32_t bits) { return __builtin_popcount(bits); }
inline int leading_zeros(std::uint32_t bits) { return bits == 0 ? 32 : __builtin_clz(bits); }
inline float approximate_sqrt(float value) {
  return std::fpclassify(value) == FP_SUBNORMAL ? 0 : std::sqrt(value);
}

inline float approximate_exp2(float value) { return value < -126 ? 0 : std::exp2(value); }
inline float approximate_log2(float value) { return std::log2(value); }
inline float approximate_reciprocal(float value) {
  return 1 / (std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0F, value) : value);
}

inline void sincospi(float half_turns, float* sine, float* cosine) {
  *sine = static_cast<float>(std::sin(detail::pi * half_turns));
  *cosine = static_cast<float>(std::cos(detail::pi * half_turns));
}

template <class T>
float to_float(T value) {
  return static_cast<float>(value);
}

template <class T>
T from_float(float value) {
  return T(value);
}

}  // namespace fasttts::simt
