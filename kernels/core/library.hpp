// NVIDIA's large libraries are loaded on first use, so that a program that never calls one does not
// need it.
#pragma once

#include <dlfcn.h>

#include <initializer_list>
#include <string>

#include "fasttts/core/detail/error.hpp"

namespace fasttts::detail {

/// A shared library that is opened at run time, and never closed.
class Library {
 public:
  /// Opens one of `files`, which are versions of the library `name`. The first is the one we were
  /// built against, and is also looked for where it was then.
  Library(const char* operation, const char* name, std::initializer_list<std::string> files)
      : operation_(operation), name_(name) {
    // One that is already loaded, such as PyTorch's, saves hundreds of megabytes.
    for (const int flags : {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW}) {
      for (const std::string& file : files) {
        if (handle_ == nullptr) handle_ = dlopen(file.c_str(), flags);
      }
    }
    const std::string& own = *files.begin();
    if (handle_ == nullptr)
      handle_ = dlopen((FASTTTS_CUDA_LIBRARY_DIR "/" + own).c_str(), RTLD_NOW);
    if (handle_ == nullptr)
      fail<DeviceError>(operation, "cannot load ", own, ": install ", name,
                        ", or add its folder to LD_LIBRARY_PATH");
  }

  void* handle() const { return handle_; }

  template <class Function>
  void find(const char* symbol, Function*& function) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, symbol));
    if (function == nullptr) fail<DeviceError>(operation_, "this ", name_, " has no ", symbol);
  }

 private:
  const char* operation_;
  const char* name_;
  void* handle_ = nullptr;
};

}  // namespace fasttts::detail
