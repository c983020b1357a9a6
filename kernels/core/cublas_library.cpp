#include "core/cublas_library.hpp"

#include "core/library.hpp"

namespace fasttts::detail {
namespace {

template <class Function>
void find(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function == nullptr) fail<DeviceError>("Blas", "this cuBLAS has no ", name);
}

}  // namespace

const CublasLibrary& cublas_library() {
  static const CublasLibrary functions = [] {
    // The functions that we call are the same in each of these versions.
    void* library = open_library(
        "Blas", "cuBLAS",
        {"libcublas.so." + std::to_string(CUBLAS_VER_MAJOR), "libcublas.so.13", "libcublas.so.12"});
    CublasLibrary found{};
    find(library, "cublasCreate_v2", found.create);
    find(library, "cublasDestroy_v2", found.destroy);
    find(library, "cublasSetMathMode", found.set_math_mode);
    find(library, "cublasSetStream_v2", found.set_stream);
    find(library, "cublasSetWorkspace_v2", found.set_workspace);
    find(library, "cublasSgemmStridedBatched", found.sgemm_strided_batched);
    find(library, "cublasGetStatusString", found.describe);
    return found;
  }();
  return functions;
}

}  // namespace fasttts::detail
