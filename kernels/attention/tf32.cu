#include "attention/tensor_tile.cuh"
#include "attention/tile_path.cuh"

namespace fasttts::detail::attention {

template <int depth>
using Tf32Tile = TensorTile<simt::Tf32, depth>;

/// No caller's memory holds this type, so every operand is packed, which rounds it once.
const Path& tf32_path(int channels) { return narrowest_path<Tf32Tile>(channels); }

}  // namespace fasttts::detail::attention
