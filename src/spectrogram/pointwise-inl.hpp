// The steps of pointwise.hpp, for vectors. Included once for each SIMD target.
#if defined(FASTTTS_SPECTROGRAM_POINTWISE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_SPECTROGRAM_POINTWISE_INL
#undef FASTTTS_SPECTROGRAM_POINTWISE_INL
#else
#define FASTTTS_SPECTROGRAM_POINTWISE_INL
#endif

#include <hwy/highway.h>

#include "core/simd-inl.hpp"
#include "fasttts/spectrogram/detail/pointwise.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// Unlike hn::Max, it keeps NaN on every target.
HWY_INLINE Vector at_least(Vector value, float floor) {
  return hn::IfThenElse(hn::Lt(value, splat(floor)), splat(floor), value);
}

/// The logarithm of a positive normal number, such as one that has been raised to `log_floor`.
/// Leaving out subnormals makes it far shorter than hn::Log. NaN and infinity pass through, as they
/// do in PyTorch.
HWY_INLINE Vector log_of_normal(Vector value) {
  // value = 2^exponent (1 + x), where 1 + x is between sqrt(1/2) and sqrt(2).
  const auto bits = hn::BitCast(ints, value);
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(ints, splat(0.70710678F))));
  const Vector mantissa = hn::BitCast(floats, hn::Sub(bits, hn::ShiftLeft<23>(exponent)));
  const Vector x = hn::Sub(mantissa, splat(1));

  // log(1 + x) = 2 (s + s^3 / 3 + s^5 / 5 + ...) for s = x / (2 + x). The first term is written as
  // x - s x, so that most of the result is exact.
  const Vector s = hn::Div(x, hn::Add(mantissa, splat(1)));
  const Vector square = hn::Mul(s, s);
  Vector series = splat(2.0F / 9);
  for (const float term : {2.0F / 7, 2.0F / 5, 2.0F / 3})
    series = hn::MulAdd(series, square, splat(term));
  const Vector fraction = hn::MulAdd(s, hn::MulSub(series, square, x), x);
  const Vector log = hn::MulAdd(hn::ConvertTo(floats, exponent), splat(0.69314718056F), fraction);
  return hn::IfThenElse(hn::Lt(value, splat(Compression::unlimited)), log, value);
}

HWY_INLINE Vector linear_of(const Magnitude& magnitude, Vector power) {
  const Vector radicand = hn::Add(at_least(power, magnitude.floor), splat(magnitude.epsilon));
  return magnitude.takes_root ? hn::Sqrt(radicand) : radicand;
}

/// The gradient of a bin is the bin, times this, times the gradient of its `linear`.
HWY_INLINE Vector bin_derivative(const Magnitude& magnitude, Vector power, Vector linear) {
  const Vector derivative = magnitude.takes_root ? hn::Div(splat(1), linear) : splat(2);
  return hn::IfThenZeroElse(hn::Or(hn::Lt(power, splat(magnitude.floor)), hn::Eq(linear, splat(0))),
                            derivative);
}

HWY_INLINE Vector level_of(const Compression& compression, Vector sum) {
  if (compression.log_gain == 0) return sum;
  const Vector argument = at_least(hn::Add(sum, splat(compression.offset)), compression.floor);
  return hn::Mul(log_of_normal(argument), splat(compression.log_gain));
}

HWY_INLINE Vector scaled(const Compression& compression, Vector level) {
  return hn::MulAdd(level, splat(compression.scale), splat(compression.shift));
}

HWY_INLINE Vector finish(const Compression& compression, Vector level) {
  const Vector value = at_least(scaled(compression, level), compression.low);
  return hn::IfThenElse(hn::Gt(value, splat(compression.high)), splat(compression.high), value);
}

HWY_INLINE Vector finish_derivative(const Compression& compression, Vector level) {
  const Vector value = scaled(compression, level);
  return hn::IfThenZeroElse(
      hn::Or(hn::Lt(value, splat(compression.low)), hn::Gt(value, splat(compression.high))),
      splat(compression.scale));
}

/// The derivative of the output with respect to the bank's sum.
HWY_INLINE Vector compression_derivative(const Compression& compression, Vector sum) {
  const bool clips =
      compression.low != -Compression::unlimited || compression.high != Compression::unlimited;
  const Vector outer =
      clips ? finish_derivative(compression, level_of(compression, sum)) : splat(compression.scale);
  if (compression.log_gain == 0) return outer;
  const Vector argument = hn::Add(sum, splat(compression.offset));
  return hn::IfThenZeroElse(hn::Lt(argument, splat(compression.floor)),
                            hn::Div(hn::Mul(outer, splat(compression.log_gain)), argument));
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
