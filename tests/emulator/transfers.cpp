// Allocations and copies.
#include <cstring>
#include <map>
#include <new>
#include <vector>

#include "emulator/fault.hpp"
#include "emulator/host.hpp"
#include "emulator/memory.hpp"
#include "emulator/streams.hpp"

using namespace emulator;

namespace {

constexpr std::align_val_t pinned_alignment{256};

/// Where each pinned allocation starts, by where it ends.
std::map<const void*, const void*>& pinned() {
  static auto* const all = new std::map<const void*, const void*>;
  return *all;
}

bool is_pinned(const void* address) {
  const auto found = pinned().upper_bound(address);
  return found != pinned().end() && found->second <= address;
}

}  // namespace

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  const auto lock = runtime_lock();
  if (recording() != nullptr) ++recording()->allocations;
  *memory = allocate(bytes, current_device());
  return *memory != nullptr ? cudaSuccess : refuse(cudaErrorMemoryAllocation, "out of memory");
}

cudaError_t cudaFree(void* memory) {
  if (memory == nullptr) return cudaSuccess;
  const cudaError_t waited = cudaDeviceSynchronize();
  const auto lock = runtime_lock();
  return release(memory) ? waited : refuse(cudaErrorInvalidValue, "not an allocation");
}

cudaError_t cudaMallocHost(void** memory, std::size_t bytes) {
  const auto lock = runtime_lock();
  if (recording() != nullptr) ++recording()->allocations;
  auto* start = static_cast<std::byte*>(::operator new(bytes, pinned_alignment));
  poison(start, bytes);
  pinned()[start + bytes] = *memory = start;
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) {
  const cudaError_t waited = cudaDeviceSynchronize();
  const auto lock = runtime_lock();
  if (!is_pinned(memory)) return refuse(cudaErrorInvalidValue, "not a pinned allocation");
  pinned().erase(pinned().upper_bound(memory));
  ::operator delete(memory, pinned_alignment);
  return waited;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  const auto lock = runtime_lock();
  if (recording() != nullptr) ++recording()->copies;
  if (is_device_address(from) || is_pinned(from)) {
    submit(stream, [=] { std::memmove(backing(to, bytes), backing(from, bytes), bytes); });
  } else {
    // The driver takes its own copy of pageable memory before it returns.
    const auto* first = static_cast<const std::byte*>(from);
    submit(stream, [=, staged = std::vector<std::byte>(first, first + bytes)] {
      std::memcpy(backing(to, bytes), staged.data(), bytes);
    });
  }
  return cudaSuccess;
}
