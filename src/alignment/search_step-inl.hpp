// The recurrence, for one vector of tokens. Included once for each SIMD target.
#if defined(FASTTTS_ALIGNMENT_SEARCH_STEP_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_ALIGNMENT_SEARCH_STEP_INL
#undef FASTTTS_ALIGNMENT_SEARCH_STEP_INL
#else
#define FASTTTS_ALIGNMENT_SEARCH_STEP_INL
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "core/simd-inl.hpp"
#include "fasttts/alignment/detail/search.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// What passes along a frame, from one vector of tokens to the next.
template <Ties ties>
struct Recurrence {
  Vector carry;  ///< Lane 0 is the previous frame's Q, one token to the left.
  hn::Mask<Floats> valid;

  // An implicit constructor would be compiled for the baseline target.
  HWY_INLINE Recurrence() : carry(splat(0)), valid(hn::FirstN(floats, lanes)) {}

  /// Returns the next frame's Q for the tokens from `token`, and sets their bits in `decisions`.
  HWY_INLINE Vector step(Vector stay, Vector scores, std::uint8_t* decisions, std::size_t token) {
    const auto one_up = hn::And(hn::Iota(ints, lanes - 1), hn::Set(ints, lanes - 1));
    const Vector rotated = hn::TableLookupLanes(stay, hn::IndicesFromVec(floats, one_up));
    const Vector move = hn::IfThenElse(hn::FirstN(floats, 1), carry, rotated);
    carry = rotated;
    valid = hn::And(valid, hn::Lt(scores, splat(score_limit)));

    const auto moved = ties == Ties::stay ? hn::Gt(move, stay) : hn::Ge(move, stay);
    std::uint8_t* byte = decisions + token / 8;
    if constexpr (lanes >= 8) {
      hn::StoreMaskBits(floats, moved, byte);
    } else {
      std::uint8_t bits[8];
      hn::StoreMaskBits(floats, moved, bits);
      const unsigned earlier = *byte & ((1U << (token % 8)) - 1);
      *byte = static_cast<std::uint8_t>(earlier | bits[0] << (token % 8));
    }
    return hn::Add(scores, hn::Max(stay, move));
  }

  /// The outcome of an item, given its last Q.
  Status status(float total) const {
    if (!hn::AllTrue(floats, valid)) return Status::bad_score;
    return total == minus_infinity ? Status::no_path : Status::ok;
  }
};

/// The scores of the tokens from `token`, with -infinity for those outside [first, last]. Cells
/// outside the band may hold anything.
HWY_INLINE Vector in_band(Vector scores, int token, int first, int last) {
  const auto tokens = hn::Add(hn::Iota(ints, 0), hn::Set(ints, token));
  const auto outside =
      hn::Or(hn::Lt(tokens, hn::Set(ints, first)), hn::Gt(tokens, hn::Set(ints, last)));
  return hn::IfThenElse(hn::RebindMask(floats, outside), splat(minus_infinity), scores);
}

/// Q to the left of token 0. The path enters at frame 0, with a total of zero.
HWY_INLINE float entry_total(int frame) { return frame == 0 ? 0 : minus_infinity; }

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
