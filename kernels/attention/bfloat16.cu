#include "attention/tensor_tile.cuh"
#include "attention/tile_path.cuh"

namespace fasttts::detail::attention {

template <int depth>
using BFloat16Tile = TensorTile<BFloat16, depth>;

const Path& bfloat16_path(int channels) { return narrowest_path<BFloat16Tile>(channels); }

}  // namespace fasttts::detail::attention
