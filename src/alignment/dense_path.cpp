// The dense path on the CPU. It is all zeros but for one cell per frame, so filling sets its pace.
#include "fasttts/alignment/dense_path.hpp"

#include "core/matrix.hpp"
#include "core/thread_pool.hpp"

namespace fasttts::detail {

template <class T>
void write_dense_path(Cpu where, HostView<const std::int32_t, 2> frame_tokens,
                      HostView<T, 3> path) {
  const std::int64_t batch = path.extent(0);
  const T one(1.0F);
  parallel_for(worker_count(where, batch), batch, [&](std::int64_t item, int /*worker*/) {
    fill(path[item], 0);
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
