// Stream capture, with the rules of "Prohibited and Unhandled Operations" in the CUDA programming
// guide, and of cudaThreadExchangeStreamCaptureMode. A call that breaks one fails, and invalidates
// the capture.
#pragma once

#include "emulator/streams.hpp"

namespace emulator {

/// Records work in the graph of a stream that is being captured.
void add_to_capture(CUstream_st& stream, std::function<bool()> work);

/// cudaStreamWaitEvent, where the stream or the event belongs to a capture.
cudaError_t wait_in_capture(CUstream_st& stream, const CUevent_st& event);

/// For a call that CUDA deems potentially unsafe, such as cudaMalloc. Whether it is allowed depends
/// on the modes of this thread and of the captures in progress.
cudaError_t check_unsafe_call(const char* call);

/// For a call that waits for a place in a stream, or asks whether it has been reached.
cudaError_t check_wait(const char* call, const CUevent_st& place);

/// For a wait on the whole of the current device, which no mode allows during a capture there.
cudaError_t check_device_wait();

}  // namespace emulator
