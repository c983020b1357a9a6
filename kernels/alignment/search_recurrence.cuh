// The search warps. A frame costs each of them one vector load, one shuffle, and four instructions
// for each of a lane's four tokens.
#pragma once

#include "alignment/search_geometry.cuh"

namespace fasttts::detail::search_kernel {

using Totals = simt::Pack<float, lane_tokens>;
using Words = simt::Pack<std::uint32_t, lane_tokens>;

/// A lane's last token before each frame of a tile. Lane 31's is the next group's edge.
struct Edge {
  simt::Pack<float, 4> fours[tile_frames / 4];

  FASTTTS_DEVICE void store(float* to) const {
    FASTTTS_UNROLL
    for (int i = 0; i < tile_frames / 4; ++i) simt::store(simt::as_pack<4>(to) + i, fours[i]);
  }
};

/// Advances Q by one tile, and returns the decisions of this lane's tokens.
template <Ties ties>
FASTTTS_DEVICE Words search_tile(const float* tile, const float* left_edge, Totals& q,
                                 Edge& right_edge) {
  const int lane = simt::lane_index();
  Words moved{};
  simt::Pack<float, 4> edge{};
  FASTTTS_UNROLL
  for (int frame = 0; frame < tile_frames; ++frame) {
    const Totals scores = simt::load(simt::as_pack<lane_tokens>(tile + frame * tile_pitch) + lane);
    if (frame % 4 == 0) edge = simt::load(simt::as_pack<4>(left_edge + frame));
    right_edge.fours[frame / 4][frame % 4] = q[lane_tokens - 1];
    const float neighbor = simt::shuffle_up(q[lane_tokens - 1]);
    // Right to left: Q updates in place, and the shuffle's result is the last thing needed.
    FASTTTS_UNROLL
    for (int k = lane_tokens - 1; k >= 0; --k) {
      const float move = k > 0 ? q[k - 1] : lane > 0 ? neighbor : edge[frame % 4];
      if (ties == Ties::stay ? move > q[k] : move >= q[k]) moved[k] |= 0x80000000U >> frame;
      q[k] = scores[k] + fmaxf(q[k], move);
    }
  }
  return moved;
}

/// Searches one group's tokens, for a whole strip. Returns whether this lane holds the item's last
/// token and found no finite path to it.
template <Ties ties>
FASTTTS_DEVICE bool search_strip(Band band, const Strip& strip, int group, const Stages& stages,
                                 Decisions decisions, float* boundary) {
  const int token = strip.first_token + group * group_tokens + simt::lane_index() * lane_tokens;
  Totals q;
  FASTTTS_UNROLL
  for (int k = 0; k < lane_tokens; ++k) q[k] = minus_infinity;

  idle(group + 1);
  for (int tile = strip.first_tile; tile < strip.end_tile; ++tile) {
    Edge edge;
    const Words moved =
        search_tile<ties>(stages.scores_of(group, tile), stages.edge_of(group, tile), q, edge);
    if (token < band.tokens)
      simt::store(simt::as_pack<lane_tokens>(decisions.word(tile, token)), moved);
    if (simt::lane_index() == simt::warp_size - 1) {
      if (group + 1 < strip.groups) {
        edge.store(stages.edge_of(group + 1, tile));
      } else if (strip.end_token < band.tokens) {
        edge.store(boundary + tile * tile_frames);
      }
    }
    simt::sync_roles();
  }
  idle(strip.groups - group - 1);

  bool blocked = false;
  FASTTTS_UNROLL
  for (int k = 0; k < lane_tokens; ++k)
    blocked |= token + k == band.tokens - 1 && q[k] == minus_infinity;
  return blocked;
}

}  // namespace fasttts::detail::search_kernel
