// Allocation and copies in both memory spaces. The CUDA library defines those for the device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>

#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/view.hpp"

namespace fasttts::detail {

inline constexpr std::align_val_t cache_line{64};

inline void* allocate(Host /*space*/, std::int64_t bytes) {
  return ::operator new(static_cast<std::size_t>(bytes), cache_line);
}

inline void release(Host /*space*/, void* memory) noexcept {
  ::operator delete(memory, cache_line);
}

inline void copy_bytes(Cpu /*where*/, const void* from, void* to, std::int64_t bytes) {
  std::memmove(to, from, static_cast<std::size_t>(bytes));
}

void set_device(int device);
void* allocate(Device space, std::int64_t bytes);
void release(Device space, void* memory) noexcept;
void copy_bytes(Cuda where, const void* from, void* to, std::int64_t bytes);

}  // namespace fasttts::detail
