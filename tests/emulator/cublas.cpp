// A stand-in for cuBLAS that keeps its documented rules: column-major matrices, leading dimensions,
// a workspace aligned to 256 bytes that setting the stream resets, and no read of C if beta is 0.
#include <Eigen/Core>
#include <algorithm>

#include "core/cublas_library.hpp"
#include "emulator/capture.hpp"
#include "emulator/fault.hpp"
#include "emulator/host.hpp"
#include "emulator/memory.hpp"
#include "emulator/streams.hpp"

using namespace emulator;

struct cublasContext {
  bool tf32 = false;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
};

namespace {

std::byte* device_bytes(const void* address, std::size_t bytes) {
  Allocation* allocation = find_allocation(address, bytes);
  if (allocation == nullptr) fault("cuBLAS: access out of bounds");
  return allocation->bytes.data() + allocation->offset_of(address);
}

Eigen::Map<Eigen::MatrixXf, 0, Eigen::OuterStride<>> stored(const float* data, int rows,
                                                            int columns, int leading) {
  const std::size_t floats = static_cast<std::size_t>(columns - 1) * leading + rows;
  return {reinterpret_cast<float*>(device_bytes(data, floats * sizeof(float))), rows, columns,
          Eigen::OuterStride<>(leading)};
}

Eigen::MatrixXf operand(const float* data, cublasOperation_t operation, int rows, int columns,
                        int leading, bool tf32) {
  Eigen::MatrixXf matrix = operation == CUBLAS_OP_N
                               ? Eigen::MatrixXf(stored(data, rows, columns, leading))
                               : stored(data, columns, rows, leading).transpose();
  for (float& value : matrix.reshaped()) {
    if (tf32)
      value =
          Eigen::numext::bit_cast<float>(Eigen::numext::bit_cast<std::uint32_t>(value) & ~0x1fffU);
  }
  return matrix;
}

}  // namespace

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  if (check_unsafe_call("cublasCreate") != cudaSuccess) return CUBLAS_STATUS_INVALID_VALUE;
  if (recording() != nullptr) ++recording()->allocations;
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  cudaDeviceSynchronize();
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->tf32 = mode == CUBLAS_TF32_TENSOR_OP_MATH && model().architecture >= 80;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {handle->tf32, stream};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  if (reinterpret_cast<std::uintptr_t>(workspace) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
  handle->workspace = workspace;
  handle->workspace_bytes = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t transa,
                                         cublasOperation_t transb, int m, int n, int k,
                                         const float* alpha, const float* a, int lda,
                                         long long stride_a, const float* b, int ldb,
                                         long long stride_b, const float* beta, float* c, int ldc,
                                         long long stride_c, int count) {
  if (std::min({m, n, k, count}) < 0 || lda < std::max(1, transa == CUBLAS_OP_N ? m : k) ||
      ldb < std::max(1, transb == CUBLAS_OP_N ? k : n) || ldc < std::max(1, m)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (recording() != nullptr) {
    recording()->launches.push_back({"cublasSgemmStridedBatched", nvtx_range(), 0, {}});
    if (handle->workspace == nullptr) ++recording()->allocations;
  }
  submit(handle->stream, [=, context = *handle, scale = *alpha, keep = *beta] {
    if (context.workspace != nullptr)
      poison(device_bytes(context.workspace, context.workspace_bytes), context.workspace_bytes);
    for (int item = 0; item < count && std::min({m, n, k}) > 0; ++item) {
      const Eigen::MatrixXf product =
          scale * operand(a + item * stride_a, transa, m, k, lda, context.tf32) *
          operand(b + item * stride_b, transb, k, n, ldb, context.tf32);
      auto result = stored(c + item * stride_c, m, n, ldc);
      result = keep == 0 ? product : product + keep * result;
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_SUCCESS ? "success" : "an invalid value";
}

const fasttts::detail::CublasLibrary& fasttts::detail::cublas_library() {
  static const CublasLibrary functions{
      cublasCreate_v2,       cublasDestroy_v2,          cublasSetMathMode,    cublasSetStream_v2,
      cublasSetWorkspace_v2, cublasSgemmStridedBatched, cublasGetStatusString};
  return functions;
}
