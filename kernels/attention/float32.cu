#include "attention/float_tile.cuh"
#include "attention/tile_path.cuh"

namespace fasttts::detail::attention {

const Path& float32_path(int channels) { return narrowest_path<FloatTile>(channels); }

const Path& unstaged_path() { return path_of<GlobalTile>; }

}  // namespace fasttts::detail::attention
