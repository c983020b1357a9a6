// Lazy streams. No stream, not even the default one, waits for another unless an event says so.
#include "emulator/streams.hpp"

#include <deque>
#include <list>
#include <utility>

#include "emulator/fault.hpp"
#include "emulator/host.hpp"

struct CUstream_st {
  std::deque<std::function<void()>> queue;
  std::size_t started = 0;

  std::size_t submitted() const { return started + queue.size(); }

  void run_until(std::size_t count) {
    while (started < count) {
      const std::function<void()> work = std::move(queue.front());
      queue.pop_front();
      ++started;
      work();
    }
  }
};

struct CUevent_st {
  CUstream_st* stream = nullptr;
  std::size_t position = 0;
};

namespace emulator {
namespace {

/// Each device's default stream comes first. A destroyed stream stays, since its work must still
/// run.
std::list<CUstream_st>& streams() {
  static auto* const all = new std::list<CUstream_st>(device_count);
  return *all;
}

CUstream_st& resolve(cudaStream_t stream) {
  return stream != nullptr ? *stream : *std::next(streams().begin(), current_device());
}

/// Unlike a GPU's, a fault here is reported once and is not sticky, so that tests can go on.
template <class Drain>
cudaError_t host_wait(Drain drain) {
  const auto lock = runtime_lock();
  if (recording() != nullptr) ++recording()->host_waits;
  try {
    drain();
    return cudaSuccess;
  } catch (const Fault& caught) {
    for (CUstream_st& stream : streams()) stream = {{}, stream.submitted()};
    return refuse(cudaErrorLaunchFailure, caught.what());
  }
}

}  // namespace

void submit(cudaStream_t stream, std::function<void()> work) {
  const auto lock = runtime_lock();
  resolve(stream).queue.push_back(std::move(work));
}

}  // namespace emulator

using namespace emulator;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const auto lock = runtime_lock();
  *stream = &streams().emplace_back();
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return cudaSuccess; }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return host_wait([&] { resolve(stream).run_until(resolve(stream).submitted()); });
}

cudaError_t cudaDeviceSynchronize() {
  // Newest first: a consumer that forgot to wait then tends to run before its producer.
  return host_wait([] {
    for (auto stream = streams().rbegin(); stream != streams().rend(); ++stream) {
      stream->run_until(stream->submitted());
    }
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return cudaEventCreate(event);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return host_wait([&] {
    if (event->stream != nullptr) event->stream->run_until(event->position);
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto lock = runtime_lock();
  *event = {&resolve(stream), resolve(stream).submitted()};
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  if (event->stream != nullptr) {
    submit(stream, [recorded = *event] { recorded.stream->run_until(recorded.position); });
  }
  return cudaSuccess;
}
