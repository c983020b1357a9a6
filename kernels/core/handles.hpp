// The runtime's objects, each destroyed with its owner.
#pragma once

#include <memory>

#include "core/runtime.hpp"

namespace fasttts::detail {

struct DestroyHandle {
  void operator()(CUevent_st* event) const { cudaEventDestroy(event); }
  void operator()(CUstream_st* stream) const {
    cudaStreamSynchronize(stream);
    cudaStreamDestroy(stream);
  }
  void operator()(std::byte* pinned) const { cudaFreeHost(pinned); }
};

using Event = std::unique_ptr<CUevent_st, DestroyHandle>;
using Stream = std::unique_ptr<CUstream_st, DestroyHandle>;
using Pinned = std::unique_ptr<std::byte, DestroyHandle>;

inline Event make_event(const char* operation, unsigned flags) {
  cudaEvent_t event = nullptr;
  check_cuda(operation, cudaEventCreateWithFlags(&event, flags));
  return Event(event);
}

/// It does not wait for the default stream.
inline Stream make_stream(const char* operation) {
  cudaStream_t stream = nullptr;
  check_cuda(operation, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return Stream(stream);
}

inline Pinned make_pinned(const char* operation, std::size_t bytes) {
  void* memory = nullptr;
  check_cuda(operation, cudaMallocHost(&memory, bytes));
  return Pinned(static_cast<std::byte*>(memory));
}

}  // namespace fasttts::detail
