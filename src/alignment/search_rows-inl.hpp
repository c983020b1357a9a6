// The recurrence and the walk back, for one item. Included once for each SIMD target.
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
#include "core/simd-inl.hpp"
#include "fasttts/alignment/search_problem.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

template <Ties ties>
class SearchRows {
 public:
  SearchRows(Band band, const SearchScratch& scratch)
      : band_(band), totals_(scratch.totals), decisions_(scratch.decisions) {
    std::fill_n(totals_, round_up(band.tokens, lanes), minus_infinity);
  }

  /// Takes Q from frame - 1 to `frame`. The first `readable` scores at `row` are safe to load.
  template <class Score>
  HWY_INLINE void advance(int frame, const Score* row, int readable) {
    const int first = band_.first_token(frame);
    const int last = band_.last_token(frame);
    int token = round_down(first, lanes);
    // The path enters at token 0 of frame 0, with a total of zero.
    const float entry = frame == 0 ? 0 : minus_infinity;
    Cursor cursor{totals_, decisions_.address(frame, 0),
                  splat(token == 0 ? entry : totals_[token - 1]), hn::FirstN(floats, lanes)};

    // Only the two ends of a row hold cells outside the band, which may be NaN.
    cursor.step(token, in_band(load_floats(row + token, 1, readable - token), token, first, last));
    for (token += lanes; token + lanes <= last; token += lanes) {
      cursor.step(token, load_floats(row + token));
    }
    if (token <= last) {
      cursor.step(token,
                  in_band(load_floats(row + token, 1, readable - token), token, first, last));
    }
    scores_are_valid_ &= hn::AllTrue(floats, cursor.valid);
  }

  /// The outcome, once every frame is done.
  Status status() const {
    if (!scores_are_valid_) return Status::bad_score;
    return totals_[band_.tokens - 1] == minus_infinity ? Status::no_path : Status::ok;
  }

  /// Writes the path of an item whose status is `ok`.
  void walk_back(ItemPath path) const {
    auto token = static_cast<unsigned>(band_.tokens - 1);
    int token_end = band_.frames;
    for (int frame = band_.frames - 1; frame >= 0; --frame) {
      // Branch-free: where tokens begin is what a branch predictor cannot guess.
      const unsigned moved = (decisions_.address(frame, 0)[token / 8] >> (token % 8)) & 1U;
      path.frame_tokens(frame) = static_cast<int>(token);
      path.durations(token) = token_end - frame;
      token_end = moved != 0 ? frame : token_end;
      token -= moved;
    }
  }

 private:
  /// What passes along a row, from one vector of tokens to the next.
  struct Cursor {
    float* totals;
    std::uint8_t* decisions;
    Vector carry;  ///< Lane 0 is the previous frame's Q, one token to the left.
    hn::Mask<Floats> valid;

    HWY_INLINE void step(unsigned token, Vector scores) {
      const Vector stay = hn::Load(floats, totals + token);
      const auto one_up = hn::And(hn::Iota(ints, lanes - 1), hn::Set(ints, lanes - 1));
      const Vector rotated = hn::TableLookupLanes(stay, hn::IndicesFromVec(floats, one_up));
      const Vector move = hn::IfThenElse(hn::FirstN(floats, 1), carry, rotated);
      carry = rotated;
      hn::Store(hn::Add(scores, hn::Max(stay, move)), floats, totals + token);
      valid = hn::And(valid, hn::Lt(scores, splat(score_limit)));
      record(token, ties == Ties::stay ? hn::Gt(move, stay) : hn::Ge(move, stay));
    }

    HWY_INLINE void record(unsigned token, hn::Mask<Floats> moved) const {
      std::uint8_t* byte = decisions + token / 8;
      if constexpr (lanes >= 8) {
        hn::StoreMaskBits(floats, moved, byte);
      } else {
        std::uint8_t bits[8];
        hn::StoreMaskBits(floats, moved, bits);
        const unsigned earlier = *byte & ((1U << (token % 8)) - 1);
        *byte = static_cast<std::uint8_t>(earlier | bits[0] << (token % 8));
      }
    }
  };

  static HWY_INLINE Vector in_band(Vector scores, int token, int first, int last) {
    const auto tokens = hn::Add(hn::Iota(ints, 0), hn::Set(ints, token));
    const auto outside =
        hn::Or(hn::Lt(tokens, hn::Set(ints, first)), hn::Gt(tokens, hn::Set(ints, last)));
    return hn::IfThenElse(hn::RebindMask(floats, outside), splat(minus_infinity), scores);
  }

  Band band_;
  float* totals_;
  HostView<std::uint8_t, 2> decisions_;
  bool scores_are_valid_ = true;
};

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
