#pragma once

#include "fasttts/core/view.hpp"

namespace fasttts {

/// Runs an operation on CPU threads, and returns when it is done. Link `FastTTS::cpu`.
/// Results do not depend on the number of threads. The threads survive a fork.
struct Cpu {
  using Space = Host;

  /// The most threads to use, the caller's included. 0 is one for each core open to the process.
  int threads = 0;
};

/// The instruction set that CPU operations use on this machine, such as "AVX2".
const char* simd_target();

/// Does nothing, so that code can be written once for `Cpu` and `Cuda`.
inline void synchronize(Cpu /*where*/) {}

}  // namespace fasttts
