// Allocations and copies.
#include <cstring>
#include <vector>

#include "emulator/capture.hpp"
#include "emulator/host.hpp"
#include "emulator/memory.hpp"
#include "emulator/streams.hpp"

using namespace emulator;

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  const auto lock = runtime_lock();
  if (const cudaError_t refused = check_unsafe_call("cudaMalloc")) return refused;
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
  if (const cudaError_t refused = check_unsafe_call("cudaMallocHost")) return refused;
  if (recording() != nullptr) ++recording()->allocations;
  *memory = allocate_pinned(bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) {
  const cudaError_t waited = cudaDeviceSynchronize();
  const auto lock = runtime_lock();
  return release_pinned(memory) ? waited : refuse(cudaErrorInvalidValue, "not a pinned allocation");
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
