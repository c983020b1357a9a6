// The cuBLAS handle behind a `Blas`. The CUDA library defines it.
#pragma once

#include <memory>

namespace fasttts {

struct BlasOptions;

namespace detail {

class Cublas;
std::shared_ptr<Cublas> make_cublas(const BlasOptions& options);

}  // namespace detail
}  // namespace fasttts
