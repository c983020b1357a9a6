// cuBLAS is loaded on first use, so that a program that never multiplies on a GPU does not need it.
#pragma once

#include <cublas_v2.h>

namespace fasttts::detail {

struct CublasLibrary {
  decltype(&cublasCreate_v2) create;
  decltype(&cublasDestroy_v2) destroy;
  decltype(&cublasSetMathMode) set_math_mode;
  decltype(&cublasSetStream_v2) set_stream;
  decltype(&cublasSetWorkspace_v2) set_workspace;
  decltype(&cublasSgemmStridedBatched) sgemm_strided_batched;
  decltype(&cublasGetStatusString) describe;
};

/// Throws `Error` if there is no cuBLAS to load.
const CublasLibrary& cublas_library();

}  // namespace fasttts::detail
