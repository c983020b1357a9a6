// The number that a formula computes with on a CPU. Included once for each SIMD target.
#if defined(FASTTTS_LOOPS_REAL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_LOOPS_REAL_INL
#undef FASTTTS_LOOPS_REAL_INL
#else
#define FASTTTS_LOOPS_REAL_INL
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <cmath>

#include "core/exp2-inl.hpp"
#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::loops::HWY_NAMESPACE {

using namespace detail::HWY_NAMESPACE;

/// A functor is compiled for no target in particular, and gets this target's instructions when it
/// is inlined into the loop. So what it calls is `inline` and not HWY_INLINE, which would be an
/// error there. The copy constructor makes a `Real` travel by address wherever a call is not
/// inlined, as in a debug build, since the two sides would disagree about vector registers.
struct Real {
  Vector value;

  Real(float constant) : value(splat(constant)) {}
  explicit Real(Vector lanes_of) : value(lanes_of) {}
  Real(const Real& other) : value(other.value) {}  // NOLINT(modernize-use-equals-default)
  Real& operator=(const Real&) = default;
};

inline Real operator+(const Real& a, const Real& b) { return Real(hn::Add(a.value, b.value)); }
inline Real operator-(const Real& a, const Real& b) { return Real(hn::Sub(a.value, b.value)); }
inline Real operator*(const Real& a, const Real& b) { return Real(hn::Mul(a.value, b.value)); }
inline Real operator/(const Real& a, const Real& b) { return Real(hn::Div(a.value, b.value)); }
inline Real operator-(const Real& x) { return Real(hn::Neg(x.value)); }

/// The result of a comparison, for each lane. It travels by address as `Real` does.
struct Condition {
  hn::Mask<Floats> holds;

  explicit Condition(hn::Mask<Floats> lanes_of) : holds(lanes_of) {}
  Condition(const Condition& other) : holds(other.holds) {}  // NOLINT(modernize-use-equals-default)
  Condition& operator=(const Condition&) = default;
};

inline Condition operator!(const Condition& a) { return Condition(hn::Not(a.holds)); }
inline Condition operator&&(const Condition& a, const Condition& b) {
  return Condition(hn::And(a.holds, b.holds));
}
inline Condition operator||(const Condition& a, const Condition& b) {
  return Condition(hn::Or(a.holds, b.holds));
}

inline Condition operator<(const Real& a, const Real& b) {
  return Condition(hn::Lt(a.value, b.value));
}
inline Condition operator<=(const Real& a, const Real& b) {
  return Condition(hn::Le(a.value, b.value));
}
inline Condition operator==(const Real& a, const Real& b) {
  return Condition(hn::Eq(a.value, b.value));
}
inline Condition operator>(const Real& a, const Real& b) { return b < a; }
inline Condition operator>=(const Real& a, const Real& b) { return b <= a; }
inline Condition operator!=(const Real& a, const Real& b) { return !(a == b); }

inline Real select(const Condition& condition, const Real& a, const Real& b) {
  return Real(hn::IfThenElse(condition.holds, a.value, b.value));
}

/// What the processor's own instructions do with a NaN differs between targets.
inline Real min(const Real& a, const Real& b) {
  return select(a < b || Condition(hn::IsNaN(a.value)), a, b);
}
inline Real max(const Real& a, const Real& b) {
  return select(a > b || Condition(hn::IsNaN(a.value)), a, b);
}

inline Real abs(const Real& x) { return Real(hn::Abs(x.value)); }
inline Real sqrt(const Real& x) { return Real(hn::Sqrt(x.value)); }
inline Real rsqrt(const Real& x) { return 1 / sqrt(x); }

/// Highway's `Exp` and `Log` are defined only within a range, so the rest is handled here.
inline Real exp(const Real& x) {
  const Real inside(hn::Exp(floats, select(abs(x) < 104, x, 0).value));
  return select(abs(x) < 104, inside, select(x < 0, 0, x * INFINITY));
}

inline Real log(const Real& x) {
  const Condition is_subnormal = x < 0x1p-126F;
  const Real scaled(hn::Log(floats, select(is_subnormal, x * 0x1p24F, x).value));
  const Real inside = scaled - select(is_subnormal, 16.635532F, 0);
  return select(x > 0, select(x < INFINITY, inside, x), select(x == 0, -INFINITY, NAN));
}

/// The quotient corrects for the rounding of 1 + x.
inline Real log1p(const Real& x) {
  const Real sum = 1 + x;
  return select(sum == 1 || x == INFINITY, x, log(sum) * (x / (sum - 1)));
}

inline Real softplus(const Real& x) { return max(x, 0) + log1p(exp(-abs(x))); }

/// Formula 7.1.26 of Abramowitz and Stegun. Near zero the series keeps the relative precision.
inline Real erf(const Real& x) {
  const Real square = x * x;
  const Real t = 1 / (1 + 0.3275911F * abs(x));
  Real tail = 1.061405429F;
  for (const float coefficient : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F})
    tail = tail * t + coefficient;
  const Real far = 1 - tail * t * Real(exp2_of_nonpositive((square * -log2_e).value));
  Real series = -1.0F / 1320;
  for (const float coefficient : {1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1.0F})
    series = series * square + coefficient;
  return select(square < 0.25F, 1.12837917F * x * series, Real(hn::CopySign(far.value, x.value)));
}

inline Real sigmoid(const Real& x) {
  const Vector small = exp2_of_nonpositive(hn::Mul(hn::Abs(x.value), splat(-log2_e)));
  const Vector numerator = hn::IfThenElse(hn::Lt(x.value, splat(0)), small, splat(1));
  return Real(hn::Div(numerator, hn::Add(splat(1), small)));
}

/// Near zero the quotient would lose its relative precision, so a series takes over.
inline Real tanh(const Real& x) {
  const Real small(exp2_of_nonpositive(hn::Mul(hn::Abs(x.value), splat(-2 * log2_e))));
  const Vector far = hn::CopySign(((1 - small) / (1 + small)).value, x.value);
  const Real square = x * x;
  const Real near = x + x * square * (-1.0F / 3 + square * (2.0F / 15 - square * (17.0F / 315)));
  return Real(hn::IfThenElse(hn::Lt(square.value, splat(1.0F / 16)), near.value, far));
}

}  // namespace fasttts::detail::loops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
