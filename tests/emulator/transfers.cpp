// cudaMalloc, cudaFree and cudaMemcpyAsync. All host memory counts as pageable.
#include <cstring>
#include <vector>

#include "emulator/fault.hpp"
#include "emulator/host.hpp"
#include "emulator/memory.hpp"
#include "emulator/streams.hpp"

using namespace emulator;

namespace {

/// The bytes behind a host or a device address.
std::byte* backing(const void* address, std::size_t bytes) {
  if (!is_device_address(address)) return static_cast<std::byte*>(const_cast<void*>(address));
  Allocation* allocation = find_allocation(address, bytes);
  if (allocation == nullptr) fault("a copy of ", bytes, " bytes is out of bounds");
  return allocation->bytes.data() + allocation->offset_of(address);
}

}  // namespace

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  if (recording() != nullptr) ++recording()->allocations;
  *memory = allocate(bytes, current_device());
  return *memory != nullptr ? cudaSuccess : refuse(cudaErrorMemoryAllocation, "out of memory");
}

cudaError_t cudaFree(void* memory) {
  if (memory == nullptr) return cudaSuccess;
  const cudaError_t waited = cudaDeviceSynchronize();
  return release(memory) ? waited : refuse(cudaErrorInvalidValue, "not an allocation");
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  if (recording() != nullptr) ++recording()->copies;
  if (is_device_address(from)) {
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
