#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>

#include "fasttts/core/blas.hpp"

struct cublasContext;

namespace fasttts::detail {

/// result = left * right, or result += left * right, for each item of a batch. Each matrix must be
/// contiguous along one axis.
struct Product {
  DeviceView<const float, 3> left;
  DeviceView<const float, 3> right;
  DeviceView<float, 3> result;
  bool accumulate = false;
};

class Cublas {
 public:
  /// cuBLAS's scratch comes out of each call's workspace, and not from the handle, so that calls on
  /// several streams, or in several graphs, never share it.
  static constexpr std::int64_t workspace_bytes = 4 << 20;

  explicit Cublas(const BlasOptions& options);
  ~Cublas();
  Cublas(const Cublas&) = delete;
  Cublas& operator=(const Cublas&) = delete;

  static Cublas& of(const Blas<Device>& blas) { return *blas.cublas_; }

  bool allows_tf32() const { return allows_tf32_; }

  /// Does nothing if any extent is zero.
  void multiply(const char* operation, Cuda where, Product product, std::byte* workspace);

 private:
  int device_;
  bool allows_tf32_;
  cublasContext* handle_ = nullptr;
  std::mutex mutex_;  ///< The stream and the workspace are state of the handle.
};

}  // namespace fasttts::detail
