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

template <class Score>
struct Row {
  const Score* scores;
  const Score* end;    ///< Of the memory that is safe to read
  std::int64_t ahead;  ///< How far on to prefetch
};

/// Calls `row_of(frame)` for each frame in turn.
template <Ties ties, class RowOf>
Status sweep_rows(Band band, const SearchScratch& scratch, RowOf row_of) {
  float* totals = scratch.totals;
  std::fill_n(totals, round_up(band.tokens, lanes), minus_infinity);

  Recurrence<ties> recurrence;
  for (int frame = 0; frame < band.frames; ++frame) {
    const auto row = row_of(frame);
    std::uint8_t* decisions = scratch.decisions.address(frame, 0);
    const int first = band.first_token(frame);
    const int last = band.last_token(frame);
    const auto step = [&](std::int64_t token, Vector cells) HWY_ATTR {
      prefetch(row.scores + token, row.ahead);
      const Vector stay = hn::Load(floats, totals + token);
      hn::Store(recurrence.step(stay, cells, decisions, token), floats, totals + token);
    };
    const auto step_at_edge = [&](std::int64_t token) HWY_ATTR {
      const Vector cells = load_floats(row.scores + token, 1, row.end - row.scores - token);
      step(token, in_band(cells, static_cast<int>(token), first, last));
    };

    std::int64_t token = round_down(first, lanes);
    recurrence.carry = splat(token == 0 ? entry_total(frame) : totals[token - 1]);
    step_at_edge(token);
    for (token += lanes; token + lanes <= last; token += lanes)
      step(token, load_floats(row.scores + token));
    if (token <= last) step_at_edge(token);
  }
  return recurrence.status(totals[band.tokens - 1]);
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
