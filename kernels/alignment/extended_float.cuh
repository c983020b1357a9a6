#pragma once

#include "fasttts/alignment/detail/forward_sum.hpp"
#include "simt/simt.cuh"

namespace fasttts::detail {

/// mantissa * 2^exponent, as detail/forward_sum.hpp describes it.
struct alignas(8) ExtendedFloat {
  float mantissa = 1;
  float exponent = zero_exponent;  ///< A whole number

  /// exp(score - offset)
  static FASTTTS_DEVICE ExtendedFloat exp(float score, float offset) {
    const float twos = score > -score_limit ? (score - offset) * log2_e : zero_exponent;
    const float whole = rintf(twos);
    return {simt::approximate_exp2(twos - whole), whole};
  }

  FASTTTS_DEVICE ExtendedFloat operator*(ExtendedFloat other) const {
    return {mantissa * other.mantissa, fmaxf(exponent + other.exponent, zero_exponent)};
  }

  /// Returns the sum, and sets `share` to the fraction of it that came from this term.
  FASTTTS_DEVICE ExtendedFloat plus(ExtendedFloat other, float& share) const {
    const float top = fmaxf(exponent, other.exponent);
    const float own = mantissa * simt::approximate_exp2(exponent - top);
    const float sum = fmaf(other.mantissa, simt::approximate_exp2(other.exponent - top), own);
    share = own == sum ? 1 : own * simt::approximate_reciprocal(sum);
    return {sum, top};
  }

  /// A frame changes the mantissa by a factor of at most 5, so this is needed only now and then.
  FASTTTS_DEVICE void normalize() {
    int carried = 0;
    mantissa = frexpf(mantissa, &carried);
    exponent += static_cast<float>(carried);
  }
};

}  // namespace fasttts::detail
