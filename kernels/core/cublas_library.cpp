#include "core/cublas_library.hpp"

#include "core/library.hpp"

namespace fasttts::detail {

const CublasLibrary& cublas_library() {
  static const CublasLibrary functions = [] {
    // The functions that we call are the same in each of these versions.
    const Library library(
        "Blas", "cuBLAS",
        {"libcublas.so." + std::to_string(CUBLAS_VER_MAJOR), "libcublas.so.13", "libcublas.so.12"});
    CublasLibrary found{};
    library.find("cublasCreate_v2", found.create);
    library.find("cublasDestroy_v2", found.destroy);
    library.find("cublasSetMathMode", found.set_math_mode);
    library.find("cublasSetStream_v2", found.set_stream);
    library.find("cublasSetWorkspace_v2", found.set_workspace);
    library.find("cublasSgemmStridedBatched", found.sgemm_strided_batched);
    library.find("cublasGetStatusString", found.describe);
    return found;
  }();
  return functions;
}

}  // namespace fasttts::detail
