// Device memory. Its addresses lie in a range that the host cannot touch, and the bytes are kept
// elsewhere. So the host, or a kernel that goes around `simt::load`, dies at its first access.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

#include "emulator/races.hpp"

namespace emulator {

/// Fills with 0x7fff, which is NaN in every floating type and a huge integer.
void poison(std::byte* bytes, std::size_t count);

/// Poisoned bytes that are aligned as CUDA's allocations are. The CPU's maths libraries round
/// differently at different alignments.
class Bytes {
 public:
  explicit Bytes(std::size_t size);

  std::byte* data() const { return data_.get(); }
  std::size_t size() const { return size_; }

 private:
  static constexpr std::align_val_t alignment{256};
  struct Free {
    void operator()(std::byte* bytes) const { ::operator delete(bytes, alignment); }
  };

  std::unique_ptr<std::byte, Free> data_;
  std::size_t size_;
};

struct Allocation {
  std::byte* address;
  int device;
  Bytes bytes;
  History history;

  Allocation(std::byte* start, std::size_t size, int owner);

  std::size_t offset_of(const void* at) const {
    return reinterpret_cast<std::uintptr_t>(at) - reinterpret_cast<std::uintptr_t>(address);
  }

  bool contains(const void* at, std::size_t count) const {
    return offset_of(at) <= bytes.size() && count <= bytes.size() - offset_of(at);
  }
};

bool is_device_address(const void* address);
bool is_shared_address(const void* address);

/// Where every block's shared memory starts.
std::byte* shared_window();

/// An address is used again only after a million allocations, so a use after free is caught. Null
/// if out of memory.
void* allocate(std::size_t bytes, int device);
bool release(const void* address);

void* allocate_pinned(std::size_t bytes);
bool release_pinned(const void* address);
bool is_pinned(const void* address);

/// The allocation that holds all of [address, address + bytes), or null.
Allocation* find_allocation(const void* address, std::size_t bytes);

/// The bytes behind a host or a device address, for a copy. Throws `Fault` if out of bounds.
std::byte* backing(const void* address, std::size_t bytes);

}  // namespace emulator
