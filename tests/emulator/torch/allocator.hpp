// Tensors' memory, with the lifetimes that PyTorch's caching allocators promise and no more.
//
// Where a caching allocator would hand a freed block to another tensor, this one releases it. So
// work that a GPU would silently corrupt is a fault here.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Stream.h>

#include <memory>

namespace emulator::pytorch {

/// A freed block lasts until the stream that it was allocated on has done what was queued before.
c10::Allocator& device_allocator();

/// Makes a block last for another stream's work too.
void record_stream(const c10::DataPtr& data, c10::Stream stream);

c10::Allocator& pinned_allocator();

/// Keeps pinned memory for a copy that is in flight. Null if the memory is not pinned.
std::shared_ptr<void> hold_pinned(const c10::DataPtr& data);

/// The memory of graphs. Blocks that are freed stay at their addresses, and later captures with the
/// same pool use them again.
struct Pool;
std::shared_ptr<Pool> make_pool(c10::DeviceIndex device);

/// Allocations on streams that are being captured come from this pool, until it is set to null.
void allocate_from(std::shared_ptr<Pool> pool);

struct MemoryUse {
  std::size_t current = 0;
  std::size_t peak = 0;
};

/// The bytes of a device's live tensors. The caller holds the runtime's lock.
MemoryUse& memory_use(c10::DeviceIndex device);

}  // namespace emulator::pytorch
