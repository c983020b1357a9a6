#include "core/runtime.hpp"

#include "fasttts/core/detail/error.hpp"
#include "fasttts/core/detail/memory.hpp"

namespace fasttts {
namespace detail {
namespace {

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

/// Returns a message if the error says that the driver is too old, and otherwise an empty string.
/// The runtime gives the same errors when there is no driver at all, and the driver's version is
/// then 0.
std::string old_driver(cudaError_t result) {
  const bool blames_driver = result == cudaErrorInsufficientDriver ||
                             result == cudaErrorCallRequiresNewerDriver ||
                             result == cudaErrorUnsupportedPtxVersion;
  int driver = 0;
  if (!blames_driver || cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return "";
  return "the NVIDIA driver is too old: it supports CUDA " + version_text(driver) +
         ", and FastTTS was built with CUDA " + version_text(CUDART_VERSION) +
         ". Update the driver, or build FastTTS with an older CUDA toolkit";
}

}  // namespace

int current_device(const char* operation) {
  int device = 0;
  check_cuda(operation, cudaGetDevice(&device));
  return device;
}

void check_cuda(const char* operation, cudaError_t result) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // Otherwise the caller's next, unrelated check would find it again.
  if (const std::string problem = old_driver(result); !problem.empty())
    fail<DeviceError>(operation, problem);
  if (result == cudaErrorNoKernelImageForDevice)
    fail<DeviceError>(operation,
                      "FastTTS was compiled for other GPUs than this one. Build it again on this "
                      "machine, or with FASTTTS_ALL_GPUS=ON");
  const bool no_gpu = result == cudaErrorNoDevice || result == cudaErrorInsufficientDriver;
  fail<DeviceError>(operation, no_gpu ? "this machine has no usable GPU: " : "CUDA failed: ",
                    cudaGetErrorString(result));
}

DeviceLimits device_limits(const char* operation) {
  const int device = current_device(operation);
  const auto attribute = [&](cudaDeviceAttr name) {
    int value = 0;
    check_cuda(operation, cudaDeviceGetAttribute(&value, name, device));
    return value;
  };
  return {attribute(cudaDevAttrMultiProcessorCount),
          attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
          attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor),
          attribute(cudaDevAttrReservedSharedMemoryPerBlock)};
}

void set_device(int device) { check_cuda("set_device", cudaSetDevice(device)); }

void* allocate(Device /*space*/, std::int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t result = cudaMalloc(&memory, static_cast<std::size_t>(bytes));
  if (result == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    fail<DeviceError>("Array", "the GPU has no room for ", bytes, " bytes");
  }
  check_cuda("Array", result);
  return memory;
}

void release(Device /*space*/, void* memory) noexcept { cudaFree(memory); }

void copy_bytes(Cuda where, const void* from, void* to, std::int64_t bytes) {
  check_cuda("copy", cudaMemcpyAsync(to, from, static_cast<std::size_t>(bytes), cudaMemcpyDefault,
                                     where.stream));
}

}  // namespace detail

int cuda_device_count() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return count;
  cudaGetLastError();
  return 0;
}

std::string cuda_driver_problem() {
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result != cudaSuccess) cudaGetLastError();
  return detail::old_driver(result);
}

std::string cuda_device_name() {
  constexpr const char* operation = "cuda_device_name";
  cudaDeviceProp properties{};
  detail::check_cuda(operation,
                     cudaGetDeviceProperties(&properties, detail::current_device(operation)));
  return properties.name;
}

void synchronize(Cuda where) {
  detail::check_cuda("synchronize", cudaStreamSynchronize(where.stream));
}

}  // namespace fasttts
