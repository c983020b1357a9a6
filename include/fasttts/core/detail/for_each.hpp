// What `for_each`, `load` and `store` share between the host and the device, and the CPU's loop.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "fasttts/core/cpu.hpp"
#include "fasttts/core/detail/check.hpp"

/// Marks an operation's call operator, and any function that it calls.
#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define FASTTTS_HOST_DEVICE __host__ __device__
#else
#define FASTTTS_HOST_DEVICE
#endif

namespace fasttts::detail {

template <class T>
using Widened = std::conditional_t<is_real<T>, float, std::remove_const_t<T>>;

template <class... Types>
using Widest = std::common_type_t<Widened<Types>...>;

template <class T>
FASTTTS_HOST_DEVICE Widened<T> widened(T value) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, Float16>) {
    return __half2float(__ushort_as_half(value.bits));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return __uint_as_float(unsigned{value.bits} << 16);
  } else {
    return value;
  }
#else
  return static_cast<Widened<T>>(value);
#endif
}

template <class T>
FASTTTS_HOST_DEVICE T narrowed(Widened<T> value) {
#ifdef __CUDA_ARCH__
  T result;
  if constexpr (std::is_same_v<T, Float16>) {
    result.bits = __half_as_ushort(__float2half_rn(value));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    result.bits = __nv_bfloat16_raw(__float2bfloat16_rn(value)).x;
  } else {
    result = value;
  }
  return result;
#else
  return T(value);
#endif
}

template <class T>
FASTTTS_HOST_DEVICE T read_element(Host /*space*/, const T* address) {
  return *address;
}

template <class T>
FASTTTS_HOST_DEVICE void write_element(Host /*space*/, T* address, T value) {
  *address = value;
}

/// These two are in device_access.cuh.
template <class T>
FASTTTS_HOST_DEVICE T read_element(Device space, const T* address);
template <class T>
FASTTTS_HOST_DEVICE void write_element(Device space, T* address, T value);

template <class T, int Rank, class Space, class... Indices>
FASTTTS_HOST_DEVICE T* address_in(const View<T, Rank, Space>& view, Indices... indices) {
  static_assert((std::is_integral_v<Indices> && ...),
                "indices must be integers: store takes the value first, and then the indices");
  return view.address(indices...);
}

/// Whether an operation is a template whose one argument is `Space`.
template <class Operation, class Space>
inline constexpr bool is_written_for = false;
template <template <class> class Operation, class Space>
inline constexpr bool is_written_for<Operation<Space>, Space> = true;

/// The number of indices in `shape`. One thread for each must fit a CUDA grid.
template <std::size_t Rank>
std::int64_t index_count(const std::array<std::int64_t, Rank>& shape) {
  constexpr std::int64_t max_indices = std::int64_t{1} << 37;
  const Check check("for_each");
  for (const std::int64_t extent : shape) check.range("an extent", extent, 0, max_indices);
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    check.that(extent <= max_indices / count, "the shape ", Printed<Rank>{shape}, " has more than ",
               max_indices, " indices");
    count *= extent;
  }
  return count;
}

/// The indices of the element at `flat` in a dense array. `Int` is the type to divide in.
template <class Int, std::size_t Rank>
constexpr std::array<std::int64_t, Rank> unravel(Int flat,
                                                 const std::array<std::int64_t, Rank>& shape) {
  std::array<std::int64_t, Rank> indices{};
  for (std::size_t axis = Rank - 1; axis > 0; --axis) {
    indices[axis] = flat % static_cast<Int>(shape[axis]);
    flat /= static_cast<Int>(shape[axis]);
  }
  indices[0] = flat;
  return indices;
}

/// Cuts [0, count) into ranges, and calls `function(closure, first, end)` for each on some thread.
using RangeFunction = void (*)(const void* closure, std::int64_t first, std::int64_t end);
void for_each_range(Cpu where, std::int64_t count, RangeFunction function, const void* closure);

template <std::size_t Rank, class Operation>
void for_each_on_threads(Cpu where, const std::array<std::int64_t, Rank>& shape,
                         const Operation& operation) {
  static_assert(!is_written_for<Operation, Device>, "an operation on Device memory needs Cuda");
  const auto run = [&](std::int64_t first, std::int64_t end) {
    while (first < end) {
      auto indices = unravel(first, shape);
      const std::int64_t count = std::min(end - first, shape.back() - indices.back());
      for (std::int64_t i = 0; i < count; ++i, ++indices.back()) std::apply(operation, indices);
      first += count;
    }
  };
  const auto call = [](const void* closure, std::int64_t first, std::int64_t end) {
    (*static_cast<decltype(&run)>(closure))(first, end);
  };
  for_each_range(where, index_count(shape), call, &run);
}

}  // namespace fasttts::detail
