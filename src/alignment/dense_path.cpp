// The dense path on the CPU. It is all zeros but for one cell per frame, so memset sets its pace.
#include "fasttts/alignment/dense_path.hpp"

#include <cstdlib>
#include <cstring>

#include "core/thread_pool.hpp"

namespace fasttts::detail {
namespace {

template <class T>
void clear(HostView<T, 2> matrix) {
  if (std::abs(matrix.stride(0)) < std::abs(matrix.stride(1))) matrix = matrix.transposed(0, 1);
  for (std::int64_t row = 0; row < matrix.extent(0); ++row) {
    if (matrix.stride(1) == 1) {
      std::memset(matrix.address(row, 0), 0, matrix.extent(1) * sizeof(T));
    } else {
      for (std::int64_t column = 0; column < matrix.extent(1); ++column) matrix(row, column) = T{};
    }
  }
}

}  // namespace

template <class T>
void write_dense_path(Cpu where, HostView<const std::int32_t, 2> frame_tokens,
                      HostView<T, 3> path) {
  const std::int64_t batch = path.extent(0);
  const T one(1.0F);
  parallel_for(worker_count(where, batch), batch, [&](std::int64_t item, int /*worker*/) {
    clear(path[item]);
    for (std::int64_t frame = 0; frame < path.extent(1); ++frame) {
      const std::int32_t token = frame_tokens(item, frame);
      if (token >= 0 && token < path.extent(2)) path(item, frame, token) = one;
    }
  });
}

template void write_dense_path(Cpu, HostView<const std::int32_t, 2>, HostView<float, 3>);
template void write_dense_path(Cpu, HostView<const std::int32_t, 2>, HostView<Float16, 3>);
template void write_dense_path(Cpu, HostView<const std::int32_t, 2>, HostView<BFloat16, 3>);

}  // namespace fasttts::detail
