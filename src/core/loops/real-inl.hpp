// The number that a formula computes with on a CPU. Included once for each SIMD target.
#if defined(FASTTTS_LOOPS_REAL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_LOOPS_REAL_INL
#undef FASTTTS_LOOPS_REAL_INL
#else
#define FASTTTS_LOOPS_REAL_INL
#endif

#include <hwy/highway.h>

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

inline Real abs(const Real& x) { return Real(hn::Abs(x.value)); }
inline Real sqrt(const Real& x) { return Real(hn::Sqrt(x.value)); }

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
