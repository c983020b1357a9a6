// The walk back, by one warp. The serial part is three bit operations for each token.
#pragma once

#include "alignment/search_geometry.cuh"

namespace fasttts::detail::search_kernel {

/// The frames of a tile at which the path enters a token, as bits. Lane j holds the decisions of
/// the j-th token back, and `open` has the frames that the walk has not yet passed.
FASTTTS_DEVICE std::uint32_t find_starts(std::uint32_t word, std::uint32_t open) {
  constexpr int tokens_per_branch = 4;
  std::uint32_t starts = 0;
  for (int back = 0; open != 0; back += tokens_per_branch) {
    FASTTTS_UNROLL
    for (int j = 0; j < tokens_per_branch; ++j) {
      // A token starts at its latest move, which is the lowest bit. With none, it spans the rest.
      const std::uint32_t moves = simt::shuffle(word, back + j) & open;
      starts |= moves & -moves;
      open = moves ^ -moves;
    }
  }
  return starts;
}

FASTTTS_DEVICE void walk_back(Band band, Decisions decisions, DeviceView<std::int32_t, 1> durations,
                              DeviceView<std::int32_t, 1> frame_tokens) {
  const int lane = simt::lane_index();
  int token = band.tokens - 1;
  int token_end = band.frames;
  std::uint32_t open = ~0U << (31 - (band.frames - 1) % tile_frames);
  for (int tile = (band.frames - 1) / tile_frames; tile >= 0; --tile, open = ~0U) {
    // At most 32 tokens start in a tile, so one load fetches every word that can matter.
    const int first_frame = tile * tile_frames;
    const bool in_band = token - lane >= band.first_token(first_frame);
    const std::uint32_t word = in_band ? simt::load(decisions.word(tile, token - lane)) : 0;
    const std::uint32_t starts = find_starts(word, open);

    // Each lane reports the frame of its own bit.
    const auto earliest = [&](std::uint32_t bits) {
      return bits != 0 ? first_frame + simt::leading_zeros(bits) : token_end;
    };
    const int frame = first_frame + 31 - lane;
    const std::uint32_t later_starts = starts & ((1U << lane) - 1);
    const int frame_token = token - simt::popcount(later_starts);
    if (frame < band.frames) simt::store(frame_tokens.address(frame), frame_token);
    if ((starts >> lane & 1) != 0) {
      simt::store(durations.address(frame_token), earliest(later_starts) - frame);
    }
    token -= simt::popcount(starts);
    token_end = earliest(starts);
  }
}

}  // namespace fasttts::detail::search_kernel
