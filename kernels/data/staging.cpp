// Two events guard a slot. `uploaded` frees the pinned half and lets the consumer read; `released`
// frees the device's half. Each slot has its own stream, so that an upload that waits for its
// release holds up no other.
#include "fasttts/data/staging.hpp"

#include "core/handles.hpp"
#include "fasttts/core/array.hpp"

namespace fasttts {
namespace {

constexpr const char* operation = "StagingSlot";

void check(cudaError_t result) { detail::check_cuda(operation, result); }

/// Puts this thread on a device, and for a while exempts it from another thread's graph capture,
/// under which waiting for an event would be an error. The device is not put back: a new thread
/// reports device 0, and setting that device would create a context on it.
class ProducerScope {
 public:
  explicit ProducerScope(int device) {
    check(cudaSetDevice(device));
    check(cudaThreadExchangeStreamCaptureMode(&mode_));
  }
  ~ProducerScope() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ProducerScope(const ProducerScope&) = delete;
  ProducerScope& operator=(const ProducerScope&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace

/// The stream comes after the memory, so that it is drained before that is freed.
struct StagingSlot::Resources {
  Array<std::byte, 1, Device> device_buffer;
  int device = detail::current_device(operation);
  detail::Pinned pinned = detail::make_pinned(operation, device_buffer.view().size());
  detail::Stream stream = detail::make_stream(operation);
  // The producer's wait may last several steps, so it sleeps.
  detail::Event uploaded =
      detail::make_event(operation, cudaEventDisableTiming | cudaEventBlockingSync);
  detail::Event released = detail::make_event(operation, cudaEventDisableTiming);
};

void StagingSlot::Destroy::operator()(Resources* resources) const noexcept { delete resources; }

StagingSlot::StagingSlot(std::int64_t bytes) {
  detail::Check(operation).range("bytes", bytes, 1, std::int64_t{1} << 40);
  resources_.reset(new Resources{Array<std::byte, 1, Device>({bytes})});
}

HostView<std::byte, 1> StagingSlot::host() {
  const ProducerScope scope(resources_->device);
  check(cudaEventSynchronize(resources_->uploaded.get()));
  return {resources_->pinned.get(), resources_->device_buffer.view().shape()};
}

void StagingSlot::upload(std::int64_t bytes) {
  Resources& own = *resources_;
  detail::Check("StagingSlot::upload").range("bytes", bytes, 0, own.device_buffer.view().size());
  const detail::NvtxRange range("fasttts::StagingSlot::upload");
  const ProducerScope scope(own.device);
  check(cudaStreamWaitEvent(own.stream.get(), own.released.get()));
  check(cudaMemcpyAsync(own.device_buffer.view().data(), own.pinned.get(),
                        static_cast<std::size_t>(bytes), cudaMemcpyDefault, own.stream.get()));
  check(cudaEventRecord(own.uploaded.get(), own.stream.get()));
}

DeviceView<std::byte, 1> StagingSlot::acquire(Cuda where) {
  check(cudaStreamWaitEvent(where.stream, resources_->uploaded.get()));
  return resources_->device_buffer.view();
}

void StagingSlot::release(Cuda where) {
  check(cudaEventRecord(resources_->released.get(), where.stream));
}

}  // namespace fasttts
