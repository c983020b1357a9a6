#include "core/cublas_library.hpp"

#include <dlfcn.h>

#include <string>

#include "fasttts/core/error.hpp"

namespace fasttts::detail {
namespace {

/// The functions that we call are the same in each of these versions.
void* open_cublas() {
  const std::string own = "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR);
  // One that is already loaded, such as PyTorch's, saves hundreds of megabytes.
  for (const int flags : {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW}) {
    for (const char* name : {own.c_str(), "libcublas.so.13", "libcublas.so.12"}) {
      if (void* library = dlopen(name, flags)) return library;
    }
  }
  if (void* library = dlopen((FASTTTS_CUDA_LIBRARY_DIR "/" + own).c_str(), RTLD_NOW))
    return library;
  fail<DeviceError>("Blas", "cannot load ", own,
                    ": install cuBLAS, or add its folder to LD_LIBRARY_PATH");
}

template <class Function>
void find(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function == nullptr) fail<DeviceError>("Blas", "this cuBLAS has no ", name);
}

}  // namespace

const CublasLibrary& cublas_library() {
  static const CublasLibrary functions = [] {
    void* library = open_cublas();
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
