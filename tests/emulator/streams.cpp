// Lazy streams. No stream, not even the default one, waits for another unless an event says so.
#include "emulator/streams.hpp"

#include <list>
#include <thread>
#include <utility>

#include "emulator/capture.hpp"
#include "emulator/fault.hpp"
#include "emulator/host.hpp"

namespace emulator {
namespace {

/// Each device's default stream comes first. A destroyed stream stays, since its work must still
/// run.
std::list<CUstream_st>& streams() {
  static auto* const all = new std::list<CUstream_st>;
  while (all->size() < device_count) all->push_back({static_cast<int>(all->size())});
  return *all;
}

/// Other threads may use the runtime while it waits.
cudaError_t host_wait(const std::vector<CUevent_st>& places) {
  if (recording() != nullptr) ++recording()->host_waits;
  for (const CUevent_st& place : places) {
    cudaError_t result = cudaSuccess;
    while ((result = query(place)) == cudaErrorNotReady)
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    if (result != cudaSuccess) return result;
  }
  return cudaSuccess;
}

CUevent_st end_of(cudaStream_t stream) {
  CUevent_st end;
  cudaEventRecord(&end, stream);
  return end;
}

cudaError_t synchronize(const char* call, const CUevent_st& place) {
  const cudaError_t allowed = check_wait(call, place);
  return allowed != cudaSuccess ? allowed : host_wait({place});
}

cudaError_t poll(const char* call, const CUevent_st& place) {
  const cudaError_t allowed = check_wait(call, place);
  return allowed != cudaSuccess ? allowed : query(place);
}

}  // namespace

CUstream_st& resolve(cudaStream_t stream) {
  return stream != nullptr ? *stream : *std::next(streams().begin(), current_device());
}

void submit_blocking(cudaStream_t stream, std::function<bool()> work) {
  const auto lock = runtime_lock();
  CUstream_st& resolved = resolve(stream);
  if (resolved.captured) return add_to_capture(resolved, std::move(work));
  resolved.queue.push_back(std::move(work));
}

void submit(cudaStream_t stream, std::function<void()> work) {
  submit_blocking(stream, [work = std::move(work)] { return work(), true; });
}

bool advance(const CUevent_st& place) {
  CUstream_st* stream = place.stream;
  for (; stream != nullptr && stream->finished < place.position; ++stream->finished) {
    if (std::exchange(stream->is_running, true)) return false;
    const bool is_done = stream->queue.front()();
    stream->is_running = false;
    if (!is_done) return false;
    stream->queue.pop_front();
  }
  return true;
}

/// Unlike a GPU's, a fault here is reported once and is not sticky, so that tests can go on.
cudaError_t query(const CUevent_st& place) {
  const auto lock = runtime_lock();
  try {
    return advance(place) ? cudaSuccess : cudaErrorNotReady;
  } catch (const Fault& caught) {
    for (CUstream_st& stream : streams())
      stream = {stream.device, {}, stream.end().position, false, stream.captured};
    return refuse(cudaErrorLaunchFailure, caught.what());
  }
}

std::vector<CUevent_st> busy_streams(int device) {
  const auto lock = runtime_lock();
  std::vector<CUevent_st> ends;
  for (auto stream = streams().rbegin(); stream != streams().rend(); ++stream) {
    if (stream->device == device && !stream->queue.empty()) ends.push_back(stream->end());
  }
  return ends;
}

}  // namespace emulator

using namespace emulator;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const auto lock = runtime_lock();
  *stream = &streams().emplace_back(CUstream_st{current_device()});
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return cudaSuccess; }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return synchronize("cudaStreamSynchronize", end_of(stream));
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return poll("cudaStreamQuery", end_of(stream)); }

cudaError_t cudaDeviceSynchronize() {
  const cudaError_t allowed = check_device_wait();
  // With the newest first, a consumer that forgot to wait tends to run before its producer.
  return allowed != cudaSuccess ? allowed : host_wait(busy_streams(current_device()));
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return cudaEventCreate(event);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return synchronize("cudaEventSynchronize", *event);
}

cudaError_t cudaEventQuery(cudaEvent_t event) { return poll("cudaEventQuery", *event); }

/// The emulator has no time.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t /*start*/, cudaEvent_t /*stop*/) {
  *milliseconds = 0;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto lock = runtime_lock();
  *event = resolve(stream).end();
  event->captured = resolve(stream).captured;
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const auto lock = runtime_lock();
  if (event->captured || resolve(stream).captured) return wait_in_capture(resolve(stream), *event);
  submit_blocking(stream, [recorded = *event] { return advance(recorded); });
  return cudaSuccess;
}
