// Devices, errors and recordings.
#include "emulator/host.hpp"

#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <stdexcept>
#include <utility>

namespace emulator {
namespace {

constexpr int kib = 1024;
constexpr Model models[] = {
    {75, 40, 64 * kib, 64 * kib},
    {80, 108, 163 * kib, 164 * kib},
    {86, 82, 99 * kib, 100 * kib},
    {90, 132, 227 * kib, 228 * kib},
};

const Model* posed = &models[3];
int driver_version = CUDART_VERSION;
thread_local int device = 0;
thread_local Recording* live_recording = nullptr;
thread_local std::vector<std::string> ranges;
thread_local cudaError_t last_error = cudaSuccess;
thread_local std::string last_reason;

/// A driver serves every runtime up to the end of its own major version.
cudaError_t check_driver() {
  if (driver_version / 1000 >= CUDART_VERSION / 1000) return cudaSuccess;
  return refuse(cudaErrorInsufficientDriver,
                "CUDA driver version is insufficient for CUDA runtime version");
}

}  // namespace

void pose_as(int architecture) {
  for (const Model& candidate : models) {
    if (candidate.architecture != architecture) continue;
    posed = &candidate;
    return;
  }
  throw std::invalid_argument("emulator: cannot pose as sm_" + std::to_string(architecture));
}

void install_driver(int version) { driver_version = version; }

std::unique_lock<std::recursive_mutex> runtime_lock() {
  static auto* const mutex = new std::recursive_mutex;
  return std::unique_lock(*mutex);
}

const Model& model() { return *posed; }
int current_device() { return device; }
Recording* recording() { return live_recording; }
std::string nvtx_range() { return ranges.empty() ? "" : ranges.back(); }

cudaError_t refuse(cudaError_t error, std::string why) {
  last_reason = std::move(why);
  return last_error = error;
}

Recording::Recording() { live_recording = this; }
Recording::~Recording() { live_recording = nullptr; }

}  // namespace emulator

using namespace emulator;

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaSuccess ? "no error" : last_reason.c_str();
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = device_count;
  return check_driver();
}

cudaError_t cudaGetDevice(int* current) {
  *current = device;
  return check_driver();
}

cudaError_t cudaSetDevice(int wanted) {
  if (wanted < 0 || wanted >= device_count) return refuse(cudaErrorInvalidValue, "no such device");
  device = wanted;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  std::snprintf(properties->name, sizeof properties->name, "emulated sm_%d", posed->architecture);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  switch (attribute) {
    case cudaDevAttrMultiProcessorCount: *value = posed->multiprocessors; break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: *value = posed->shared_bytes_per_block; break;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
      *value = posed->shared_bytes_per_multiprocessor;
      break;
    case cudaDevAttrReservedSharedMemoryPerBlock:
      *value = posed->shared_bytes_per_multiprocessor - posed->shared_bytes_per_block;
      break;
  }
  return cudaSuccess;
}

int nvtxRangePushA(const char* name) {
  ranges.emplace_back(name);
  return static_cast<int>(ranges.size()) - 1;
}

int nvtxRangePop() {
  ranges.pop_back();
  return static_cast<int>(ranges.size());
}
