// The kernel of `for_each`. It is compiled into the user's program, and so uses their CUDA runtime.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstdint>
#include <utility>

#include "fasttts/core/cuda.hpp"
#include "fasttts/core/detail/device_access.cuh"

namespace fasttts::detail {

template <std::size_t Rank, class Operation>
struct ForEach {
  static constexpr int max_threads = 128;

  Operation operation;
  std::array<std::int64_t, Rank> shape;
  std::int64_t count;

  template <std::size_t... axes>
  __device__ void operator()(std::index_sequence<axes...> /*axes*/) const {
    const std::int64_t flat = thread_in_grid();
    if (flat >= count) return;
    // A 64-bit division takes several times the instructions of a 32-bit one.
    const auto indices = count <= UINT32_MAX ? unravel(static_cast<std::uint32_t>(flat), shape)
                                             : unravel(flat, shape);
    operation(indices[axes]...);
  }
};

/// Asking for only one resident block stops ptxas from spilling registers to fit more.
template <std::size_t Rank, class Operation>
__global__ void __launch_bounds__(ForEach<Rank, Operation>::max_threads, 1)
    for_each_kernel(const ForEach<Rank, Operation> kernel) {
  kernel(std::make_index_sequence<Rank>());
}

template <std::size_t Rank, class Operation>
void launch_for_each(Cuda where, const std::array<std::int64_t, Rank>& shape,
                     const Operation& operation) {
  using Kernel = ForEach<Rank, Operation>;
  static_assert(std::is_trivially_copyable_v<Operation>,
                "an operation is copied to the GPU, so it must be a trivially copyable struct");
  static_assert(!is_written_for<Operation, Host>, "an operation on Host memory needs Cpu");
  Kernel kernel{operation, shape, index_count(shape)};
  if (kernel.count == 0) return;
  void* arguments[] = {&kernel};
  const auto blocks = static_cast<unsigned>(ceil_div(kernel.count, Kernel::max_threads));
  const cudaError_t result =
      cudaLaunchKernel<void(Kernel)>(for_each_kernel<Rank, Operation>, dim3(blocks),
                                     dim3(Kernel::max_threads), arguments, 0, where.stream);
  if (result != cudaSuccess) fail<DeviceError>("for_each", cudaGetErrorString(result));
}

}  // namespace fasttts::detail
