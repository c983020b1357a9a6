#include "core/cublas.hpp"

#include "core/cublas_library.hpp"
#include "core/runtime.hpp"
#include "fasttts/core/detail/check.hpp"

namespace fasttts::detail {
namespace {

void check_cublas(const char* operation, cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail<DeviceError>(operation, "cuBLAS failed: ", cublas_library().describe(status));
}

/// A batch of matrices in cuBLAS's terms: column-major, and perhaps to be transposed.
struct Operand {
  cublasOperation_t operation;
  int leading;

  explicit Operand(DeviceView<const float, 3> matrices) {
    const bool column_major = (matrices.extent(1) == 1 || matrices.stride(1) == 1) &&
                              (matrices.extent(2) == 1 || matrices.stride(2) >= matrices.extent(1));
    const auto stored = matrices.transposed(1, column_major ? 1 : 2);
    operation = column_major ? CUBLAS_OP_N : CUBLAS_OP_T;
    leading = static_cast<int>(stored.extent(2) == 1 ? stored.extent(1) : stored.stride(2));
  }
};

}  // namespace

std::shared_ptr<Cublas> make_cublas(const BlasOptions& options) {
  return std::make_shared<Cublas>(options);
}

Cublas::Cublas(const BlasOptions& options)
    : device_(current_device("Blas")), allows_tf32_(options.allow_tf32) {
  const CublasLibrary& library = cublas_library();
  check_cublas("Blas", library.create(&handle_));
  // It cannot fail, given a handle and a mode that exists.
  library.set_math_mode(handle_,
                        options.allow_tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH);
}

Cublas::~Cublas() { cublas_library().destroy(handle_); }

void Cublas::multiply(const char* operation, Cuda where, Product product, std::byte* workspace) {
  const int device = current_device(operation);
  Check(operation).that(device == device_, "blas was made on GPU ", device_,
                        ", but the current one is ", device);
  if (product.left.size() == 0 || product.right.size() == 0) return;
  if (Operand(product.result).operation == CUBLAS_OP_T) {
    product = {product.right.transposed(1, 2), product.left.transposed(1, 2),
               product.result.transposed(1, 2), product.accumulate};
  }
  const auto& [left, right, result, accumulate] = product;
  const auto size = [](std::int64_t extent) { return static_cast<int>(extent); };
  const float alpha = 1;
  const float beta = accumulate ? 1 : 0;

  const CublasLibrary& library = cublas_library();
  const std::lock_guard lock(mutex_);
  // Setting the stream resets the workspace.
  check_cublas(operation, library.set_stream(handle_, where.stream));
  check_cublas(operation, library.set_workspace(handle_, workspace, workspace_bytes));
  check_cublas(
      operation,
      library.sgemm_strided_batched(
          handle_, Operand(left).operation, Operand(right).operation, size(result.extent(1)),
          size(result.extent(2)), size(left.extent(2)), &alpha, left.data(), Operand(left).leading,
          left.stride(0), right.data(), Operand(right).leading, right.stride(0), &beta,
          result.data(), Operand(result).leading, result.stride(0), size(result.extent(0))));
}

}  // namespace fasttts::detail
