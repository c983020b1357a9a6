// The loader warps. They take everything that varies off the search's critical path: element type,
// strides, alignment, the limits of the band, and the check for NaN.
#pragma once

#include "alignment/search_geometry.cuh"

namespace fasttts::detail::search_kernel {

/// The axis that a loader's lanes lie along. It is the one on which memory is contiguous.
enum class Lanes { along_tokens, along_frames };

/// Bits [first, last], clipped to a word.
FASTTTS_DEVICE std::uint32_t bits_between(int first, int last) {
  first = simt::max(first, 0);
  last = simt::min(last, 31);
  return first <= last ? (~0U << first) & (~0U >> (31 - last)) : 0;
}

/// 32 frames by 32 tokens, in a warp's registers on the way from global to shared memory.
template <class Score, Lanes lanes>
struct Square {
  Score cells[simt::warp_size];

  /// Issues the loads. Nothing waits for them until `commit`, a whole step later.
  FASTTTS_DEVICE void fetch(DeviceView<const Score, 2> scores, Band band, int frame, int token) {
    constexpr int last = simt::warp_size - 1;
    const bool in_band =
        token >= band.first_token(frame + last) && token + last <= band.last_token(frame);
    (lanes == Lanes::along_tokens ? token : frame) += simt::lane_index();
    const Score* cell = scores.address(frame, token);
    const std::int64_t stride = scores.stride(lanes == Lanes::along_tokens ? 0 : 1);

    // Loaders share schedulers with the search, so the usual square skips the test on each cell.
    if (in_band) {
      FASTTTS_UNROLL
      for (int i = 0; i <= last; ++i, cell = simt::advanced(cell, stride))
        cells[i] = simt::load(cell);
    } else {
      fetch_at_edge(cell, stride, band, frame, token);
    }
  }

  /// Cells outside the band are not read, and count as -infinity. The exception is the last token
  /// past the last frame: zeros there carry the item's total to the end of the tile, so that the
  /// search never needs a partial tile.
  FASTTTS_DEVICE void fetch_at_edge(const Score* cell, std::int64_t stride, Band band, int frame,
                                    int token) {
    std::uint32_t inside = 0;
    bool carries_total = false;
    if constexpr (lanes == Lanes::along_tokens) {
      if (token < band.tokens) inside = bits_between(token - frame, token + band.slack() - frame);
      carries_total = token == band.tokens - 1;
    } else {
      inside = bits_between(band.first_token(frame) - token, band.last_token(frame) - token);
      carries_total = frame >= band.frames;
    }
    const auto filler = simt::from_float<Score>(carries_total ? 0 : minus_infinity);
    FASTTTS_UNROLL
    for (int i = 0; i < simt::warp_size; ++i, cell = simt::advanced(cell, stride)) {
      cells[i] = (inside >> i & 1) != 0 ? simt::load(cell) : filler;
    }
  }

  /// Stores the square at `corner` of a tile. Returns whether its scores are all valid.
  FASTTTS_DEVICE bool commit(float* corner) const {
    const int lane = simt::lane_index();
    bool valid = true;
    FASTTTS_UNROLL
    for (int i = 0; i < simt::warp_size; i += 4) {
      simt::Pack<float, 4> four;
      FASTTTS_UNROLL
      for (int j = 0; j < 4; ++j) {
        four[j] = simt::to_float(cells[i + j]);
        valid &= four[j] < score_limit;
        if (lanes == Lanes::along_tokens)
          simt::store(corner + (i + j) * tile_pitch + lane, four[j]);
      }
      if (lanes == Lanes::along_frames) {
        simt::store(simt::as_pack<4>(corner + lane * tile_pitch + i), four);
      }
    }
    return valid;
  }
};

/// Q[frame-1] of the token to the left of a strip. The path enters at (0,0) with a total of zero.
FASTTTS_DEVICE float strip_edge(Band band, const Strip& strip, const float* boundary, int frame) {
  if (strip.first_token == 0) return frame == 0 ? 0 : minus_infinity;
  const bool in_band = frame <= strip.first_token + band.slack();
  return in_band ? simt::load(boundary + frame) : minus_infinity;
}

/// Feeds 32 tokens of one group, for a whole strip. Returns whether this lane's scores were valid.
template <Lanes lanes, class Score>
FASTTTS_DEVICE bool load_strip(DeviceView<const Score, 2> scores, Band band, const Strip& strip,
                               int loader, const Stages& stages, const float* boundary) {
  const int lane = simt::lane_index();
  const int group = loader / group_loaders;
  const int column = loader % group_loaders * simt::warp_size;
  Square<Score, lanes> square;
  float edge = 0;
  const auto fetch = [&](int tile) {
    square.fetch(scores, band, tile * tile_frames, strip.first_token + loader * simt::warp_size);
    if (loader == 0) edge = strip_edge(band, strip, boundary, tile * tile_frames + lane);
  };

  bool valid = true;
  fetch(strip.first_tile);
  idle(group);
  for (int tile = strip.first_tile; tile < strip.end_tile; ++tile) {
    valid &= square.commit(stages.scores_of(group, tile) + column);
    if (loader == 0) simt::store(stages.edge_of(0, tile) + lane, edge);
    fetch(tile + 1);  // Past the last tile every cell is outside the band, so it reads nothing.
    simt::sync_roles();
  }
  idle(strip.groups - group);
  return valid;
}

}  // namespace fasttts::detail::search_kernel
