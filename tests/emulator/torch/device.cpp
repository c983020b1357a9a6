// The two interfaces through which a CPU build of PyTorch finds a CUDA back end.
#include "emulator/torch/device.hpp"

#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/DeviceGuard.h>

#include <array>
#include <atomic>

#include "emulator/host.hpp"
#include "emulator/memory.hpp"
#include "emulator/streams.hpp"
#include "emulator/torch/allocator.hpp"
#include "emulator/torch/generator.hpp"
#include "fasttts/core/half.hpp"

namespace emulator::pytorch {
namespace {

thread_local std::array<c10::StreamId, device_count> current_streams{};
std::array<std::atomic<bool>, device_count> contexts{};
std::atomic<int> debug_mode = 0;

c10::DeviceIndex index_of(c10::DeviceIndex device) {
  TORCH_CHECK(device < device_count, "CUDA error: invalid device ordinal");
  return device >= 0 ? device : static_cast<c10::DeviceIndex>(current_device());
}

c10::Stream stream_of(c10::DeviceIndex device, c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, {c10::kCUDA, index_of(device)}, id);
}

bool is_ready(cudaError_t result) {
  if (result != cudaErrorNotReady) check(result);
  return result == cudaSuccess;
}

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return c10::kCUDA; }
  c10::DeviceIndex deviceCount() const noexcept override { return device_count; }
  c10::Device getDevice() const override { return {c10::kCUDA, index_of(-1)}; }
  void setDevice(c10::Device device) const override { cudaSetDevice(index_of(device.index())); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    cudaSetDevice(device.index());
  }

  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device earlier = getDevice();
    setDevice(device);
    return earlier;
  }

  void synchronizeDevice(c10::DeviceIndex device) const override {
    const c10::DeviceGuard guard({c10::kCUDA, index_of(device)});
    check(cudaDeviceSynchronize());
  }

  c10::Stream getStream(c10::Device device) const override {
    return current_stream(device.index());
  }

  c10::Stream getDefaultStream(c10::Device device) const override {
    return stream_of(device.index(), 0);
  }

  c10::Stream getNewStream(c10::Device device, int /*priority*/) const override {
    const c10::DeviceGuard guard(device);
    cudaStream_t made = nullptr;
    check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
    return stream_of(device.index(), reinterpret_cast<c10::StreamId>(made));
  }

  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*is_urgent*/) const override {
    return getNewStream(device, 0);
  }

  c10::Stream exchangeStream(c10::Stream stream) const override {
    const c10::Stream earlier = current_stream(stream.device_index());
    set_current_stream(stream);
    return earlier;
  }

  bool queryStream(const c10::Stream& stream) const override {
    return is_ready(cudaStreamQuery(handle_of(stream)));
  }

  void synchronizeStream(const c10::Stream& stream) const override { synchronize(stream); }

  void recordDataPtrOnStream(const c10::DataPtr& data, const c10::Stream& stream) const override {
    record_stream(data, stream);
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex device,
              c10::EventFlag /*flag*/) const override {
    TORCH_CHECK(device < 0 || device == stream.device_index(), "Event device ", +device,
                " does not match recording stream's device ", +stream.device_index());
    if (*event == nullptr) check(cudaEventCreate(reinterpret_cast<cudaEvent_t*>(event)));
    check(cudaEventRecord(static_cast<cudaEvent_t>(*event), handle_of(stream)));
  }

  void block(void* event, const c10::Stream& stream) const override {
    if (event == nullptr) return;
    check(cudaStreamWaitEvent(handle_of(stream), static_cast<cudaEvent_t>(event)));
  }

  bool queryEvent(void* event) const override {
    return event == nullptr || is_ready(cudaEventQuery(static_cast<cudaEvent_t>(event)));
  }

  void synchronizeEvent(void* event) const override {
    if (event != nullptr) check(cudaEventSynchronize(static_cast<cudaEvent_t>(event)));
  }

  /// The emulator has no time.
  double elapsedTime(void* /*start*/, void* /*stop*/, c10::DeviceIndex /*device*/) const override {
    return 0;
  }

  void destroyEvent(void* event, c10::DeviceIndex /*device*/) const noexcept override {
    cudaEventDestroy(static_cast<cudaEvent_t>(event));
  }
};

C10_REGISTER_GUARD_IMPL(CUDA, Guard);

}  // namespace

void check(cudaError_t result) {
  TORCH_CHECK(result == cudaSuccess, "CUDA error: ", cudaGetErrorString(cudaGetLastError()));
}

c10::Stream current_stream(c10::DeviceIndex device) {
  return stream_of(device, current_streams[index_of(device)]);
}

void set_current_stream(c10::Stream stream) {
  current_streams[index_of(stream.device_index())] = stream.id();
}

cudaStream_t handle_of(c10::Stream stream) {
  const c10::DeviceGuard guard(stream.device());
  const auto lock = runtime_lock();
  contexts[stream.device_index()] = true;
  return &resolve(fasttts::detail::bit_cast<cudaStream_t>(stream.id()));
}

bool is_capturing(c10::Stream stream) {
  cudaStreamCaptureStatus status{};
  check(cudaStreamIsCapturing(handle_of(stream), &status));
  return status != cudaStreamCaptureStatusNone;
}

bool has_context(c10::DeviceIndex device) { return contexts[index_of(device)]; }

int sync_debug_mode() { return debug_mode; }
void set_sync_debug_mode(int mode) { debug_mode = mode; }

void synchronize(c10::Stream stream) {
  constexpr const char* complaint = "called a synchronizing CUDA operation";
  TORCH_CHECK(debug_mode != 2, complaint);
  if (debug_mode == 1) {
    TORCH_WARN(complaint);
  }
  check(cudaStreamSynchronize(handle_of(stream)));
}

void wait_for(c10::Stream waiting, c10::Stream other) {
  CUevent_st end;
  check(cudaEventRecord(&end, handle_of(other)));
  check(cudaStreamWaitEvent(handle_of(waiting), &end));
}

}  // namespace emulator::pytorch

namespace at {

// PyTorch looks its hooks up by this name, in its own namespace.
struct CUDAHooks final : CUDAHooksInterface {
  explicit CUDAHooks(CUDAHooksArgs /*arguments*/) {}

  void init() const override {}
  bool hasCUDA() const override { return true; }
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  DeviceIndex deviceCount() const override { return emulator::pytorch::device_count; }
  int getNumGPUs() const override { return deviceCount(); }
  DeviceIndex getCurrentDevice() const override { return emulator::pytorch::index_of(-1); }

  bool hasPrimaryContext(DeviceIndex device) const override {
    return emulator::pytorch::has_context(device);
  }

  Allocator* getCUDADeviceAllocator() const override {
    return &emulator::pytorch::device_allocator();
  }

  Allocator* getPinnedMemoryAllocator() const override {
    return &emulator::pytorch::pinned_allocator();
  }

  bool isPinnedPtr(const void* address) const override {
    const auto lock = emulator::runtime_lock();
    return emulator::is_pinned(address);
  }

  const Generator& getDefaultGenerator(DeviceIndex device) const override {
    return emulator::pytorch::default_generator(emulator::pytorch::index_of(device));
  }

  Generator getNewGenerator(DeviceIndex device) const override {
    return emulator::pytorch::new_generator(device);
  }
};

REGISTER_CUDA_HOOKS(CUDAHooks);

}  // namespace at
