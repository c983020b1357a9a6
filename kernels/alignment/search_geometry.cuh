// How the search divides an item, and the memory through which its warps talk.
//
//                 <------------------ strip ------------------>
//                 <-- group 0: 128 tokens --><-- group 1 ------>  ...
//   tile 0, 32 frames      step 1                 step 2
//   tile 1                 step 2                 step 3
//
// A group is one search warp, which holds Q for its tokens in registers, and four loader warps,
// which fill its next tile of scores meanwhile. Groups run as a wavefront, each one tile behind its
// left neighbour, with a block barrier between steps. A text wider than the block takes more
// strips.
#pragma once

#include <cstdint>

#include "fasttts/alignment/detail/search.hpp"
#include "simt/simt.cuh"

namespace fasttts::detail::search_kernel {

inline constexpr int tile_frames = 32;  // One word of decision bits for each token
inline constexpr int lane_tokens = 4;
inline constexpr int group_tokens = simt::warp_size * lane_tokens;
inline constexpr int group_loaders = group_tokens / simt::warp_size;
inline constexpr int group_threads = (1 + group_loaders) * simt::warp_size;
inline constexpr int max_groups = 4;  // One search warp for each scheduler of a multiprocessor

/// The padding lets eight lanes store a float4 each to eight rows without a bank conflict. A
/// group's two tiles lie side by side and share it, which just fits three groups on sm_86.
inline constexpr int tile_pitch = 2 * group_tokens + 4;
inline constexpr int group_floats = tile_frames * tile_pitch;

/// Double buffers in shared memory: a tile is filled while the one before it is searched.
struct Stages {
  simt::SharedArray<float> scores;
  simt::SharedArray<float> edges;

  static Stages place(simt::SharedLayout& layout, std::int64_t groups) {
    const auto scores = layout.take<float>(groups * group_floats);
    return {scores, layout.take<float>(groups * 2 * tile_frames)};
  }

  /// [tile_frames, tile_pitch], as float whatever the input's type and layout.
  FASTTTS_DEVICE float* scores_of(int group, int tile) const {
    return scores.get() + group * group_floats + (tile & 1) * group_tokens;
  }

  /// For each frame f of the tile, Q[f-1] of the token to the left of the group.
  FASTTTS_DEVICE float* edge_of(int group, int tile) const {
    return edges.get() + (2 * group + (tile & 1)) * tile_frames;
  }
};

/// A bit for each cell: whether the best path to it came from the token before.
/// The words are [tiles, pitch], and frame i of a tile is bit 31 - i.
struct Decisions {
  std::uint32_t* words;
  int pitch;

  FASTTTS_DEVICE std::uint32_t* word(int tile, int token) const {
    return words + (std::int64_t{tile} * pitch + token);
  }
};

/// The tokens that a block searches at once, and the tiles where they meet the band.
struct Strip {
  int first_token;
  int end_token;
  int groups;
  int first_tile;
  int end_tile;

  FASTTTS_DEVICE Strip(Band band, int first, int width)
      : first_token(first),
        end_token(simt::min(first + width, band.tokens)),
        groups(ceil_div(end_token - first, group_tokens)),
        first_tile(first / tile_frames),
        // One frame past the strip's last cell, to hand that cell's Q to the next strip.
        end_tile(simt::min(end_token + band.slack(), band.frames - 1) / tile_frames + 1) {}

  /// Every warp passes this many barriers in the strip.
  FASTTTS_DEVICE int steps() const { return end_tile - first_tile + groups; }
};

FASTTTS_DEVICE void idle(int steps) {
  for (int step = 0; step < steps; ++step) simt::sync_roles();
}

}  // namespace fasttts::detail::search_kernel
