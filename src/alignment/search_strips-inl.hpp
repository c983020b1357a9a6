// The sweep for [T,F] memory and any other strides: a strip of a few tokens at a time, through all
// of its frames. Its Q stays in registers, and its scores pass through a small transposed tile.
// Included once for each SIMD target.
#if defined(FASTTTS_ALIGNMENT_SEARCH_STRIPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_ALIGNMENT_SEARCH_STRIPS_INL
#undef FASTTTS_ALIGNMENT_SEARCH_STRIPS_INL
#else
#define FASTTTS_ALIGNMENT_SEARCH_STRIPS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "alignment/search_scratch.hpp"
#include "alignment/search_step-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

inline constexpr int strip_vectors = lanes >= 4 ? 4 : 8;
inline constexpr int strip_tokens = strip_vectors * lanes;
inline constexpr int tile_frames = 16;

/// Transposes `lanes` tokens of `lanes` frames into `to`, whose rows are a strip wide.
template <class Score>
HWY_INLINE void stage_square(HostView<const Score, 2> scores, Band band, int frame, int token,
                             float* to) {
  const bool inside =
      token >= band.first_token(frame + lanes - 1) && token + lanes - 1 <= band.last_token(frame);
  Vector square[lanes];
  const auto store = [&](auto adjust) HWY_ATTR {
    transpose(square);
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i)
      hn::Store(adjust(i), floats, to + std::ptrdiff_t{i} * strip_tokens);
  };
  if (HWY_LIKELY(inside && scores.stride(0) == 1)) {
    const Score* corner = scores.address(frame, token);
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) square[i] = load_floats(corner + i * scores.stride(1));
    store([&](int i) HWY_ATTR { return square[i]; });
  } else {
    for (int i = 0; i < lanes; ++i) {
      square[i] = token + i < band.tokens ? load_floats(scores.address(frame, token + i),
                                                        scores.stride(0), band.frames - frame)
                                          : splat(0);
    }
    store([&](int i) HWY_ATTR {
      return in_band(square[i], token, band.first_token(frame + i), band.last_token(frame + i));
    });
  }
}

/// Fetches the next strip in memory order, at the pace at which this one is searched. The tile's
/// own order, a few bytes from each token in turn, is one that memory serves badly.
template <class Score>
class StripPrefetcher {
 public:
  StripPrefetcher(HostView<const Score, 2> scores, Band band, int first_token)
      : origin_(scores.data()),
        row_(first_token * (scores.stride(1) + 1)),
        row_step_(scores.stride(1) + 1),
        row_length_(band.slack() + line) {}

  HWY_INLINE void next_frame() {
    for (int i = 0; i < strip_tokens; i += line) {
      prefetch(origin_, row_ + column_);
      column_ += line;
      if (column_ > row_length_) {
        row_ += row_step_;
        column_ = 0;
      }
    }
  }

 private:
  static constexpr int line = 64 / sizeof(Score);

  const Score* origin_;
  std::int64_t row_;
  std::int64_t row_step_;
  std::int64_t row_length_;
  std::int64_t column_ = 0;
};

template <Ties ties, class Score>
Status sweep_strips(HostView<const Score, 2> scores, Band band, const SearchScratch& scratch) {
  // For each frame f, Q[f-1] of the token to the left of the strip.
  float* edge = scratch.edge;
  for (int frame = 0; frame < band.frames; ++frame) edge[frame] = entry_total(frame);

  HWY_ALIGN float tile[tile_frames][strip_tokens];

  Recurrence<ties> recurrence;
  for (int token = 0;; token += strip_tokens) {
    // One frame past the strip's last cell, to hand that cell's Q to the next strip.
    const int end = std::min(token + strip_tokens + band.slack() + 1, band.frames);
    StripPrefetcher<Score> prefetcher(scores, band, token + strip_tokens);
    Vector totals[strip_vectors];
    for (Vector& total : totals) total = splat(minus_infinity);

    for (int first = token; first < end; first += tile_frames) {
      const int count = std::min(tile_frames, end - first);
      for (int column = 0; column < strip_tokens; column += lanes) {
        for (int row = 0; row < count; row += lanes) {
          stage_square(scores, band, first + row, token + column, &tile[row][column]);
        }
      }
      std::uint8_t* decisions = scratch.decisions.address(first, token / 8);
      const std::int64_t pitch = scratch.decisions.stride(0);
      for (int row = 0; row < count; ++row, decisions += pitch) {
        prefetcher.next_frame();
        recurrence.carry = splat(edge[first + row]);
#pragma GCC unroll 8
        for (std::size_t i = 0; i < strip_vectors; ++i) {
          const Vector cells = hn::Load(floats, &tile[row][i * lanes]);
          totals[i] = recurrence.step(totals[i], cells, decisions, i * lanes);
        }
        edge[first + row] = hn::GetLane(recurrence.carry);
      }
    }
    if (token + strip_tokens >= band.tokens) {
#pragma GCC unroll 8
      for (std::size_t i = 0; i < strip_vectors; ++i)
        hn::Store(totals[i], floats, &tile[0][i * lanes]);
      return recurrence.status(tile[0][band.tokens - 1 - token]);
    }
  }
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
