// Runs a small kernel over one array, and returns the array.
#pragma once

#include <vector>

#include "simt/launch.cuh"
#include "support/backend.hpp"

namespace test {

namespace simt = fasttts::simt;

template <class Body, class T>
struct SmallKernel {
  static constexpr int max_threads = 256;
  static constexpr int min_blocks = 1;

  Body body;
  T* data;

  FASTTTS_DEVICE void operator()() const { body(data); }
};

template <class Body, class T>
std::vector<T> run_kernel(Body body, simt::Grid grid, const std::vector<T>& values) {
  auto tensor = Tensor<T, 1>::of(values);
  Mirror data(tensor);
  simt::launch("test", where(), grid, SmallKernel<Body, T>{body, data.view().data()});
  data.copy_back();
  return to_vector(tensor.view());
}

/// Whether kernels have the tensor cores' instructions for `T` here.
template <class T, class Body>
bool has_tensor_cores() {
  const int oldest = std::is_same_v<T, fasttts::Float16> ? 75 : 80;
  return simt::compiled_architecture<SmallKernel<Body, float>>("test") >= oldest;
}

template <class T>
FASTTTS_DEVICE T* shared() {
  return reinterpret_cast<T*>(simt::shared_memory());
}

/// `count` values, made by `value(index)`.
template <class T = int, class Value>
std::vector<T> table(int count, Value value) {
  std::vector<T> values(count);
  for (int i = 0; i < count; ++i) values[i] = static_cast<T>(value(i));
  return values;
}

}  // namespace test
