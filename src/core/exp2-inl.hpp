// The exponential of a softmax, a sigmoid or a tanh. Included once for each SIMD target.
#if defined(FASTTTS_CORE_EXP2_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_CORE_EXP2_INL
#undef FASTTTS_CORE_EXP2_INL
#else
#define FASTTTS_CORE_EXP2_INL
#endif

#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// 2^x for x up to about zero, within 2e-7. A negligible result is zero, and never a slow
/// subnormal.
///
/// Each step is taken for all the vectors in turn, since one alone waits on a long chain.
template <int count>
HWY_INLINE void exp2_of_nonpositive(Vector (&x)[count]) {
  // Adding this rounds to a whole number, and leaves its biased exponent in the low bits.
  const Vector shifter = splat(0x1.8p23F + 127);
  Vector power[count];
  Vector rest[count];
  Vector series[count];
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) {
    const Vector shifted = hn::Add(x[i], shifter);
    rest[i] = hn::Sub(x[i], hn::Sub(shifted, shifter));
    power[i] = hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(ints, shifted)));
    series[i] = splat(1.540353e-4F);
  }
  for (const float coefficient :
       {1.3333558e-3F, 9.6181291e-3F, 5.5504109e-2F, 0.24022651F, 0.69314718F, 1.0F}) {
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) series[i] = hn::MulAdd(series[i], rest[i], splat(coefficient));
  }
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i)
    x[i] = hn::IfThenZeroElse(hn::Lt(x[i], splat(-60)), hn::Mul(series[i], power[i]));
}

HWY_INLINE Vector exp2_of_nonpositive(Vector x) {
  Vector alone[] = {x};
  exp2_of_nonpositive(alone);
  return alone[0];
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
