// NVIDIA's large libraries are loaded on first use, so that a program that never calls one does not
// need it.
#pragma once

#include <dlfcn.h>

#include <initializer_list>
#include <string>

#include "fasttts/core/error.hpp"

namespace fasttts::detail {

/// Opens one of `files`, which are versions of the library `name`. The first is the one we were
/// built against, and is also looked for where it was then.
inline void* open_library(const char* operation, const char* name,
                          std::initializer_list<std::string> files) {
  // One that is already loaded, such as PyTorch's, saves hundreds of megabytes.
  for (const int flags : {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW}) {
    for (const std::string& file : files) {
      if (void* library = dlopen(file.c_str(), flags)) return library;
    }
  }
  const std::string& own = *files.begin();
  if (void* library = dlopen((FASTTTS_CUDA_LIBRARY_DIR "/" + own).c_str(), RTLD_NOW))
    return library;
  fail<DeviceError>(operation, "cannot load ", own, ": install ", name,
                    ", or add its folder to LD_LIBRARY_PATH");
}

}  // namespace fasttts::detail
