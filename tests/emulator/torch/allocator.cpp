#include "emulator/torch/allocator.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <vector>

#include "emulator/host.hpp"
#include "emulator/memory.hpp"
#include "emulator/streams.hpp"
#include "emulator/torch/device.hpp"
#include "fasttts/core/detail/arithmetic.hpp"

namespace emulator::pytorch {
namespace {

/// Releases memory in a stream's order, once other streams have reached their places too. Freeing a
/// tensor is no call of the CUDA runtime, so it is never captured.
void release_after(cudaStream_t stream, std::vector<CUevent_st> others, const void* address) {
  stream->queue.emplace_back([others = std::move(others), address] {
    return std::all_of(others.begin(), others.end(), advance) && (release(address), true);
  });
}

}  // namespace

struct Pool {
  c10::Stream default_stream;
  std::multimap<std::pair<cudaStream_t, std::size_t>, void*> spare{};

  ~Pool() {
    const auto lock = runtime_lock();
    const std::vector<CUevent_st> ends = busy_streams(default_stream.device_index());
    for (const auto& [key, address] : spare)
      release_after(handle_of(default_stream), ends, address);
  }
};

namespace {

struct Block {
  void* address;
  std::size_t bytes;
  cudaStream_t stream;
  std::shared_ptr<Pool> pool;
  std::vector<cudaStream_t> other_streams{};
};

std::shared_ptr<Pool> pool_of_capture;

void free_block(void* context) {
  const auto lock = runtime_lock();
  const std::unique_ptr<Block> block(static_cast<Block*>(context));
  memory_use(static_cast<c10::DeviceIndex>(block->stream->device)).current -= block->bytes;
  if (block->pool) {
    // PyTorch does not reuse a block that other streams have used before the capture has ended.
    const cudaStream_t reuser = block->other_streams.empty() ? block->stream : nullptr;
    block->pool->spare.emplace(std::pair(reuser, block->bytes), block->address);
    return;
  }
  std::vector<CUevent_st> ends(block->other_streams.size());
  std::transform(block->other_streams.begin(), block->other_streams.end(), ends.begin(),
                 [](cudaStream_t stream) { return stream->end(); });
  release_after(block->stream, std::move(ends), block->address);
}

struct DeviceAllocator final : c10::Allocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    const c10::Stream stream = current_stream(-1);
    if (bytes == 0) return {nullptr, stream.device()};
    const auto lock = runtime_lock();
    Block block{nullptr, bytes, handle_of(stream),
                is_capturing(stream) ? pool_of_capture : nullptr};
    if (block.pool) {
      block.bytes = fasttts::detail::round_up(bytes, 512);
      const auto spare = block.pool->spare.extract({block.stream, block.bytes});
      if (spare) block.address = spare.mapped();
    }
    if (block.address == nullptr)
      block.address = emulator::allocate(block.bytes, stream.device_index());
    TORCH_CHECK_WITH(OutOfMemoryError, block.address != nullptr,
                     "CUDA out of memory. Tried to allocate ", bytes, " bytes.");

    MemoryUse& use = memory_use(stream.device_index());
    use.current += block.bytes;
    use.peak = std::max(use.peak, use.current);
    return {block.address, new Block(block), free_block, stream.device()};
  }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, handle_of(current_stream(-1))));
  }
};

void drop_pinned(void* context) { delete static_cast<std::shared_ptr<void>*>(context); }

struct PinnedAllocator final : c10::Allocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    if (bytes == 0) return {nullptr, c10::Device(c10::kCPU)};
    void* address = nullptr;
    check(cudaMallocHost(&address, bytes));
    const auto free = [](void* pinned) {
      const auto lock = runtime_lock();
      release_pinned(pinned);
    };
    return {address, new std::shared_ptr<void>(address, free), drop_pinned, c10::kCPU};
  }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    std::memcpy(to, from, bytes);
  }
};

[[maybe_unused]] const bool is_registered =
    (c10::SetAllocator(c10::kCUDA, &device_allocator()), true);

}  // namespace

// Tensors may outlive static objects, so the allocators are never destroyed.
c10::Allocator& device_allocator() {
  static auto* const allocator = new DeviceAllocator;
  return *allocator;
}

c10::Allocator& pinned_allocator() {
  static auto* const allocator = new PinnedAllocator;
  return *allocator;
}

void record_stream(const c10::DataPtr& data, c10::Stream stream) {
  const auto lock = runtime_lock();
  auto* const block = data.cast_context<Block>(free_block);
  if (block != nullptr && block->stream != handle_of(stream))
    block->other_streams.push_back(handle_of(stream));
}

std::shared_ptr<void> hold_pinned(const c10::DataPtr& data) {
  const auto* const held = data.cast_context<std::shared_ptr<void>>(drop_pinned);
  return held != nullptr ? *held : nullptr;
}

std::shared_ptr<Pool> make_pool(c10::DeviceIndex device) {
  return std::shared_ptr<Pool>(new Pool{c10::Stream(c10::Stream::DEFAULT, {c10::kCUDA, device})});
}

void allocate_from(std::shared_ptr<Pool> pool) {
  const auto lock = runtime_lock();
  pool_of_capture = std::move(pool);
}

MemoryUse& memory_use(c10::DeviceIndex device) {
  static std::array<MemoryUse, device_count> uses;
  return uses.at(device);
}

}  // namespace emulator::pytorch
