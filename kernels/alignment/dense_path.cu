#include "fasttts/alignment/dense_path.hpp"

#include <algorithm>
#include <cstdlib>

#include "alignment/dense_path.cuh"
#include "simt/launch.cuh"

namespace fasttts::detail {

template <class T>
void write_dense_path(Cuda where, DeviceView<const std::int32_t, 2> frame_tokens,
                      DeviceView<T, 3> path) {
  const NvtxRange range("fasttts::dense_path");
  const DensePath<T> kernel{frame_tokens, path,
                            std::abs(path.stride(1)) < std::abs(path.stride(2))};
  const std::int64_t blocks = std::min(ceil_div(kernel.squares(), kernel.warps), max_batch);
  simt::launch("dense_path", where, {blocks, kernel.max_threads}, kernel);
}

template void write_dense_path(Cuda, DeviceView<const std::int32_t, 2>, DeviceView<float, 3>);
template void write_dense_path(Cuda, DeviceView<const std::int32_t, 2>, DeviceView<Float16, 3>);
template void write_dense_path(Cuda, DeviceView<const std::int32_t, 2>, DeviceView<BFloat16, 3>);

}  // namespace fasttts::detail
