// Two events guard a slot. `uploaded` frees the pinned half and lets the consumer read; `released`
// frees the device's half. Each slot has its own stream, so that an upload that waits for its
// release holds up no other.
#include "fasttts/data/staging.hpp"

#include "core/runtime.hpp"
#include "fasttts/core/array.hpp"

namespace fasttts {
namespace {

void check(cudaError_t result) { detail::check_cuda("StagingSlot", result); }

/// Puts this thread on a device, and for a while exempts it from another thread's graph capture,
/// under which waiting for an event would be an error. The device is not put back: a new thread
/// claims to be on device 0, and going there would cost a context.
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

struct StagingSlot::Resources {
  int device = detail::current_device("StagingSlot");
  Array<std::byte, 1, Device> twin;
  void* pinned = nullptr;
  cudaStream_t stream = nullptr;
  cudaEvent_t uploaded = nullptr;
  cudaEvent_t released = nullptr;
};

void StagingSlot::Destroy::operator()(Resources* resources) const noexcept {
  if (resources->stream != nullptr) {
    cudaStreamSynchronize(resources->stream);
    cudaStreamDestroy(resources->stream);
  }
  for (cudaEvent_t event : {resources->uploaded, resources->released}) {
    if (event != nullptr) cudaEventDestroy(event);
  }
  if (resources->pinned != nullptr) cudaFreeHost(resources->pinned);
  delete resources;
}

StagingSlot::StagingSlot(std::int64_t bytes) : resources_(new Resources) {
  detail::Check("StagingSlot").range("bytes", bytes, 1, std::int64_t{1} << 40);
  Resources& own = *resources_;
  own.twin = Array<std::byte, 1, Device>({bytes});
  check(cudaMallocHost(&own.pinned, static_cast<std::size_t>(bytes)));
  check(cudaStreamCreateWithFlags(&own.stream, cudaStreamNonBlocking));
  // The producer's wait may last several steps, so it sleeps.
  check(cudaEventCreateWithFlags(&own.uploaded, cudaEventDisableTiming | cudaEventBlockingSync));
  check(cudaEventCreateWithFlags(&own.released, cudaEventDisableTiming));
}

HostView<std::byte, 1> StagingSlot::host() {
  const ProducerScope scope(resources_->device);
  check(cudaEventSynchronize(resources_->uploaded));
  return {static_cast<std::byte*>(resources_->pinned), resources_->twin.view().shape()};
}

void StagingSlot::upload(std::int64_t bytes) {
  Resources& own = *resources_;
  detail::Check("StagingSlot::upload").range("bytes", bytes, 0, own.twin.view().size());
  const detail::NvtxRange range("fasttts::StagingSlot::upload");
  const ProducerScope scope(own.device);
  check(cudaStreamWaitEvent(own.stream, own.released));
  check(cudaMemcpyAsync(own.twin.view().data(), own.pinned, static_cast<std::size_t>(bytes),
                        cudaMemcpyDefault, own.stream));
  check(cudaEventRecord(own.uploaded, own.stream));
}

DeviceView<std::byte, 1> StagingSlot::acquire(Cuda where) {
  check(cudaStreamWaitEvent(where.stream, resources_->uploaded));
  return resources_->twin.view();
}

void StagingSlot::release(Cuda where) {
  check(cudaEventRecord(resources_->released, where.stream));
}

}  // namespace fasttts
