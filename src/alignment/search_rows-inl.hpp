// The sweep for [F,T] memory: a frame at a time, with one row of Q updated in place.
// Included once for each SIMD target.
#if defined(FASTTTS_ALIGNMENT_SEARCH_ROWS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_ALIGNMENT_SEARCH_ROWS_INL
#undef FASTTTS_ALIGNMENT_SEARCH_ROWS_INL
#else
#define FASTTTS_ALIGNMENT_SEARCH_ROWS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "alignment/search_scratch.hpp"
#include "alignment/search_step-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

template <Ties ties, class Score>
Status sweep_rows(HostView<const Score, 2> scores, Band band, const SearchScratch& scratch) {
  // Rows of the band are too short for a hardware prefetcher to get far enough ahead.
  constexpr int prefetch_frames = 8;
  const std::int64_t ahead = prefetch_frames * scores.stride(0);
  // A row's last vector may run on into the next row, but never past the item's last score.
  const Score* end = scores.address(band.frames - 1, band.tokens - 1) + 1;
  float* totals = scratch.totals;
  std::fill_n(totals, round_up(band.tokens, lanes), minus_infinity);

  Recurrence<ties> recurrence;
  for (int frame = 0; frame < band.frames; ++frame) {
    const Score* row = scores.address(frame, 0);
    std::uint8_t* decisions = scratch.decisions.address(frame, 0);
    const int first = band.first_token(frame);
    const int last = band.last_token(frame);
    const auto step = [&](std::int64_t token, Vector cells) HWY_ATTR {
      prefetch(row + token, ahead);
      const Vector stay = hn::Load(floats, totals + token);
      hn::Store(recurrence.step(stay, cells, decisions, token), floats, totals + token);
    };
    const auto step_at_edge = [&](std::int64_t token) HWY_ATTR {
      const Vector cells = load_floats(row + token, 1, end - row - token);
      step(token, in_band(cells, static_cast<int>(token), first, last));
    };

    std::int64_t token = round_down(first, lanes);
    recurrence.carry = splat(token == 0 ? entry_total(frame) : totals[token - 1]);
    step_at_edge(token);
    for (token += lanes; token + lanes <= last; token += lanes)
      step(token, load_floats(row + token));
    if (token <= last) step_at_edge(token);
  }
  return recurrence.status(totals[band.tokens - 1]);
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
