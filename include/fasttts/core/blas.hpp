#pragma once

#include <memory>
#include <type_traits>

#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/detail/cublas.hpp"

namespace fasttts {

struct BlasOptions {
  /// Lets a GPU round the factors to 10 bits of mantissa. It is faster from sm_80, but a Gaussian
  /// score is a small difference of large terms, and paths will change.
  bool allow_tf32 = false;
};

/// What matrix products need. For `Cuda` that is a cuBLAS handle on the current GPU, and the first
/// one loads the cuBLAS library; for `Cpu` it is nothing. Make it once: that allocates and waits.
/// Any number of threads and streams may then share it. Throws `Error` if cuBLAS is not installed.
template <class Space>
class Blas {
 public:
  template <class Where, class = std::enable_if_t<std::is_same_v<SpaceOf<Where>, Space>>>
  explicit Blas(Where /*where*/, [[maybe_unused]] const BlasOptions& options = {}) {
    if constexpr (std::is_same_v<Space, Device>) cublas_ = detail::make_cublas(options);
  }

 private:
  friend class detail::Cublas;

  std::shared_ptr<detail::Cublas> cublas_;
};

template <class Where>
Blas(Where) -> Blas<SpaceOf<Where>>;
template <class Where>
Blas(Where, const BlasOptions&) -> Blas<SpaceOf<Where>>;

}  // namespace fasttts
