#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdio>
#include <cub/device/device_reduce.cuh>
#include <stdexcept>

#include "native/machine.hpp"

namespace bench {
namespace {

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

/// Several times any GPU's L2 cache. Clearing it also keeps the GPU busy while the host queues the
/// work, so that the device's time holds none of the host's.
fasttts::DeviceView<std::byte, 1> spare_memory() {
  static fasttts::Array<std::byte, 1, fasttts::Device> memory({512 << 20});
  return memory.view();
}

}  // namespace

Seconds seconds(const std::function<void()>& work) {
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  check(cudaMemsetAsync(spare_memory().data(), 0, spare_memory().size(), where.stream));
  check(cudaEventRecord(start, where.stream));
  const auto called = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double> host = std::chrono::steady_clock::now() - called;
  check(cudaEventRecord(stop, where.stream));
  check(cudaEventSynchronize(stop));
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start, stop));
  check(cudaEventDestroy(start));
  check(cudaEventDestroy(stop));
  return {milliseconds / 1e3, host.count()};
}

void sum(fasttts::DeviceView<const float, 1> values, fasttts::DeviceView<float, 1> total) {
  auto bytes = static_cast<std::size_t>(spare_memory().size());
  check(cub::DeviceReduce::Sum(spare_memory().data(), bytes, values.data(), total.data(),
                               static_cast<int>(values.size()), where.stream));
}

}  // namespace bench

int main(int argc, char** argv) {
  if (fasttts::cuda_device_count() == 0) {
    std::puts("This machine has no GPU.");
    return 77;
  }
  benchmark::Initialize(&argc, argv);
  benchmark::AddCustomContext("FastTTS", fasttts::cuda_device_name());
#ifndef FASTTTS_HAS_CUDNN
  std::puts("not run: attention, whose peer FastTTS::cudnn was not built");
#endif
  benchmark::RunSpecifiedBenchmarks();
}
