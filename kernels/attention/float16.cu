#include "attention/tensor_tile.cuh"
#include "attention/tile_path.cuh"

namespace fasttts::detail::attention {

template <int depth>
using Float16Tile = TensorTile<Float16, depth>;

const Path& float16_path(int channels) { return narrowest_path<Float16Tile>(channels); }

}  // namespace fasttts::detail::attention
