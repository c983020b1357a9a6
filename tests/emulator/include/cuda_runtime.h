// The part of the CUDA runtime that FastTTS and its tests use, served by the emulator.
#pragma once

#include <cstddef>
#include <functional>
#include <typeinfo>

#define CUDART_VERSION 13000

#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInvalidConfiguration,
  cudaErrorInsufficientDriver,
  cudaErrorCallRequiresNewerDriver,
  cudaErrorUnsupportedPtxVersion,
  cudaErrorNoDevice,
  cudaErrorNoKernelImageForDevice,
  cudaErrorLaunchFailure,
  cudaErrorNotReady,
  cudaErrorInvalidResourceHandle,
  cudaErrorStreamCaptureUnsupported,
  cudaErrorStreamCaptureInvalidated,
  cudaErrorStreamCaptureUnjoined,
};

enum cudaDeviceAttr {
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
  cudaDevAttrMaxSharedMemoryPerMultiprocessor,
  cudaDevAttrReservedSharedMemoryPerBlock,
};

enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
enum cudaMemcpyKind { cudaMemcpyDefault };

enum cudaStreamCaptureMode {
  cudaStreamCaptureModeGlobal,
  cudaStreamCaptureModeThreadLocal,
  cudaStreamCaptureModeRelaxed,
};

enum cudaStreamCaptureStatus {
  cudaStreamCaptureStatusNone,
  cudaStreamCaptureStatusActive,
  cudaStreamCaptureStatusInvalidated,
};

inline constexpr unsigned cudaStreamNonBlocking = 1;
inline constexpr unsigned cudaEventDefault = 0;
inline constexpr unsigned cudaEventBlockingSync = 1;
inline constexpr unsigned cudaEventDisableTiming = 2;

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
using cudaGraph_t = struct CUgraph_st*;

struct cudaDeviceProp {
  char name[256];
};

struct cudaFuncAttributes {
  int maxDynamicSharedSizeBytes;
  int ptxVersion;
};

struct dim3 {
  unsigned x;
  explicit dim3(unsigned count) : x(count) {}
};

/// The text says what the emulator caught, and where.
const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetLastError();

cudaError_t cudaDriverGetVersion(int* version);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaDeviceSynchronize();

cudaError_t cudaMalloc(void** memory, std::size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMallocHost(void** memory, std::size_t bytes);
cudaError_t cudaFreeHost(void* memory);
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamQuery(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags = 0);
cudaError_t cudaEventCreate(cudaEvent_t* event);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventQuery(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode);
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status);
/// Unlike CUDA's, a graph here needs no instantiation.
cudaError_t cudaGraphLaunch(cudaGraph_t graph, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);

namespace emulator {

struct Launch {
  const std::type_info* kernel;
  std::function<void()> body;
  int max_threads;
  unsigned blocks;
  unsigned threads;
  std::size_t shared_bytes;
};

cudaError_t enqueue(Launch launch, cudaStream_t stream);
cudaError_t allow_shared_bytes(const std::type_info& kernel, int bytes);
cudaFuncAttributes attributes_of(const std::type_info& kernel);

template <class Kernel>
cudaError_t enqueue(void (*entry)(Kernel), dim3 grid, dim3 block, void** arguments,
                    std::size_t shared_bytes, cudaStream_t stream) {
  static_assert(sizeof(Kernel) <= 4096, "kernel arguments are limited to 4 KiB");
  const auto body = [entry, kernel = *static_cast<const Kernel*>(arguments[0])] { entry(kernel); };
  return enqueue({&typeid(Kernel), body, Kernel::max_threads, grid.x, block.x, shared_bytes},
                 stream);
}

}  // namespace emulator

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, void (* /*entry*/)(Kernel)) {
  *attributes = emulator::attributes_of(typeid(Kernel));
  return cudaSuccess;
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(void (* /*entry*/)(Kernel), cudaFuncAttribute /*attribute*/,
                                 int bytes) {
  return emulator::allow_shared_bytes(typeid(Kernel), bytes);
}

template <class Function>
cudaError_t cudaLaunchKernel(Function* entry, dim3 grid, dim3 block, void** arguments,
                             std::size_t shared_bytes, cudaStream_t stream) {
  return emulator::enqueue(entry, grid, block, arguments, shared_bytes, stream);
}
