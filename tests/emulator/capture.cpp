#include "emulator/capture.hpp"

#include <algorithm>
#include <map>
#include <thread>
#include <utility>

#include "emulator/host.hpp"

/// Its work is in the order of capture, which respects every dependency between streams.
struct CUgraph_st {
  std::vector<std::function<bool()>> work;
};

namespace emulator {

struct Capture {
  CUstream_st* origin;
  cudaStreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  std::vector<CUstream_st*> streams{origin};
  CUgraph_st graph{};
  std::string invalidated_by{};
};

struct CapturePoint {
  std::shared_ptr<Capture> capture;
  std::map<CUstream_st*, std::size_t> follows{};  ///< How much of each stream's work precedes it
};

namespace {

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

std::vector<Capture*>& in_progress() {
  static auto* const all = new std::vector<Capture*>;
  return *all;
}

bool is_in_progress(const Capture& capture) {
  return std::count(in_progress().begin(), in_progress().end(), &capture) > 0;
}

cudaError_t invalidate(Capture& capture, const std::string& call) {
  if (capture.invalidated_by.empty()) capture.invalidated_by = call;
  return refuse(cudaErrorStreamCaptureUnsupported,
                "operation not permitted when stream is capturing: " + call);
}

}  // namespace

void add_to_capture(CUstream_st& stream, std::function<bool()> work) {
  CapturePoint next = *stream.captured;
  next.capture->graph.work.push_back(std::move(work));
  ++next.follows[&stream];
  stream.captured = std::make_shared<const CapturePoint>(std::move(next));
}

cudaError_t wait_in_capture(CUstream_st& stream, const CUevent_st& event) {
  if (event.stream == nullptr) return cudaSuccess;  // It has never been recorded.
  if (stream.captured && (!event.captured || event.captured->capture != stream.captured->capture))
    return invalidate(*stream.captured->capture, "a wait for an event from outside the capture");
  Capture& capture = *event.captured->capture;
  if (!is_in_progress(capture))
    return refuse(cudaErrorInvalidValue, "the event was recorded in a capture that has ended");
  if (&stream == &resolve(nullptr))
    return invalidate(capture, "the default stream's wait for a captured event");

  CapturePoint joined = *event.captured;
  if (stream.captured) {
    for (const auto& [other, count] : stream.captured->follows)
      joined.follows[other] = std::max(joined.follows[other], count);
  } else {
    capture.streams.push_back(&stream);
  }
  stream.captured = std::make_shared<const CapturePoint>(std::move(joined));
  return cudaSuccess;
}

cudaError_t check_unsafe_call(const char* call) {
  const auto lock = runtime_lock();
  if (thread_mode == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  for (Capture* capture : in_progress()) {
    const bool forbids = capture->thread == std::this_thread::get_id()
                             ? capture->mode != cudaStreamCaptureModeRelaxed
                             : capture->mode == cudaStreamCaptureModeGlobal &&
                                   thread_mode == cudaStreamCaptureModeGlobal;
    if (forbids) return invalidate(*capture, call);
  }
  return cudaSuccess;
}

cudaError_t check_wait(const char* call, const CUevent_st& place) {
  const auto lock = runtime_lock();
  return place.captured ? invalidate(*place.captured->capture, call) : check_unsafe_call(call);
}

cudaError_t check_device_wait() {
  const auto lock = runtime_lock();
  for (Capture* capture : in_progress()) {
    if (capture->origin->device == current_device())
      return invalidate(*capture, "cudaDeviceSynchronize");
  }
  return cudaSuccess;
}

}  // namespace emulator

using namespace emulator;

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, thread_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  const auto lock = runtime_lock();
  if (stream == nullptr || stream->captured) {
    return refuse(cudaErrorStreamCaptureUnsupported,
                  "a capture cannot begin on the default stream, or on one that is capturing");
  }
  const auto capture = std::make_shared<Capture>(Capture{stream, mode});
  stream->captured = std::make_shared<const CapturePoint>(CapturePoint{capture});
  in_progress().push_back(capture.get());
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto lock = runtime_lock();
  *graph = nullptr;
  if (stream == nullptr || !stream->captured || stream->captured->capture->origin != stream)
    return refuse(cudaErrorInvalidValue, "no capture began on this stream");

  CapturePoint last = *stream->captured;
  Capture& capture = *last.capture;
  in_progress().erase(std::find(in_progress().begin(), in_progress().end(), &capture));
  bool is_joined = true;
  for (CUstream_st* member : capture.streams) {
    CapturePoint end = *std::exchange(member->captured, nullptr);
    is_joined = is_joined && end.follows[member] == last.follows[member];
  }
  if (!capture.invalidated_by.empty()) {
    return refuse(
        cudaErrorStreamCaptureInvalidated,
        "operation failed due to a previous error during capture: " + capture.invalidated_by);
  }
  if (!is_joined)
    return refuse(cudaErrorStreamCaptureUnjoined, "capturing stream has unjoined work");
  *graph = new CUgraph_st(std::move(capture.graph));
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  const auto lock = runtime_lock();
  const auto& captured = resolve(stream).captured;
  *status = !captured                                   ? cudaStreamCaptureStatusNone
            : captured->capture->invalidated_by.empty() ? cudaStreamCaptureStatusActive
                                                        : cudaStreamCaptureStatusInvalidated;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraph_t graph, cudaStream_t stream) {
  const auto lock = runtime_lock();
  if (const auto& captured = resolve(stream).captured)
    return invalidate(*captured->capture, "cudaGraphLaunch");
  for (const auto& work : graph->work) submit_blocking(stream, work);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  const auto lock = runtime_lock();
  delete graph;
  return check_unsafe_call("destroying a graph");
}
