// Vectors of mantissa * 2^exponent, as detail/forward_sum.hpp describes them.
// Included once for each SIMD target.
#if defined(FASTTTS_ALIGNMENT_EXTENDED_FLOAT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_ALIGNMENT_EXTENDED_FLOAT_INL
#undef FASTTTS_ALIGNMENT_EXTENDED_FLOAT_INL
#else
#define FASTTTS_ALIGNMENT_EXTENDED_FLOAT_INL
#endif

#include <hwy/highway.h>

#include "core/simd-inl.hpp"
#include "fasttts/alignment/detail/forward_sum.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

struct ExtendedFloat {
  Vector mantissa;
  Vector exponent;  ///< A whole number
};

/// For a whole number that is at most zero. A negligible result is zero, and never a slow
/// subnormal.
HWY_INLINE Vector power_of_two(Vector exponent) {
  const auto biased =
      hn::Add(hn::ConvertTo(ints, hn::Max(exponent, splat(-127))), hn::Set(ints, 127));
  return hn::IfThenElseZero(hn::Gt(exponent, splat(-60)),
                            hn::BitCast(floats, hn::ShiftLeft<23>(biased)));
}

/// exp(score - offset)
HWY_INLINE ExtendedFloat extended_exp(Vector score, Vector offset) {
  const Vector twos =
      hn::IfThenElse(hn::Gt(score, splat(-score_limit)),
                     hn::Mul(hn::Sub(score, offset), splat(log2_e)), splat(zero_exponent));
  const Vector exponent = hn::Round(twos);
  const Vector rest = hn::Mul(hn::Sub(twos, exponent), splat(static_cast<float>(ln_2)));
  Vector series = splat(1.0F / 5040);
  for (const float coefficient : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, rest, splat(coefficient));
  }
  return {series, exponent};
}

/// Also gives the share of the sum that came from `a`.
HWY_INLINE ExtendedFloat add(ExtendedFloat a, ExtendedFloat b, Vector& share) {
  const Vector exponent = hn::Max(a.exponent, b.exponent);
  const Vector first = hn::Mul(a.mantissa, power_of_two(hn::Sub(a.exponent, exponent)));
  const Vector sum = hn::MulAdd(b.mantissa, power_of_two(hn::Sub(b.exponent, exponent)), first);
  share = hn::Div(first, sum);
  return {sum, exponent};
}

/// The product, with its mantissa in [1, 2).
HWY_INLINE ExtendedFloat multiply(ExtendedFloat a, ExtendedFloat b) {
  const auto bits = hn::BitCast(ints, hn::Mul(a.mantissa, b.mantissa));
  const auto carried = hn::Sub(hn::ShiftRight<23>(bits), hn::Set(ints, 127));
  const Vector exponent = hn::Add(hn::Add(a.exponent, b.exponent), hn::ConvertTo(floats, carried));
  return {hn::BitCast(floats, hn::Sub(bits, hn::ShiftLeft<23>(carried))),
          hn::Max(exponent, splat(zero_exponent))};
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
