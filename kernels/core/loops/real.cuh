// The number that a formula computes with on a GPU. It is a type of its own so that a formula finds
// these functions, and never the C library's versions for double or int.
#pragma once

#include <cmath>

#include "simt/simt.cuh"

namespace fasttts::detail::loops {

struct Real {
  float value;

  constexpr Real(float number) : value(number) {}
};

FASTTTS_DEVICE Real operator+(Real a, Real b) { return a.value + b.value; }
FASTTTS_DEVICE Real operator-(Real a, Real b) { return a.value - b.value; }
FASTTTS_DEVICE Real operator*(Real a, Real b) { return a.value * b.value; }
FASTTTS_DEVICE Real operator/(Real a, Real b) { return a.value / b.value; }
FASTTTS_DEVICE Real operator-(Real x) { return -x.value; }

/// It is not a `bool`, so that a formula which branches on it fails to compile here too.
struct Condition {
  bool holds;
};

FASTTTS_DEVICE Condition operator<(Real a, Real b) { return {a.value < b.value}; }
FASTTTS_DEVICE Condition operator<=(Real a, Real b) { return {a.value <= b.value}; }
FASTTTS_DEVICE Condition operator>(Real a, Real b) { return b < a; }
FASTTTS_DEVICE Condition operator>=(Real a, Real b) { return b <= a; }
FASTTTS_DEVICE Condition operator==(Real a, Real b) { return {a.value == b.value}; }
FASTTTS_DEVICE Condition operator!=(Real a, Real b) { return {a.value != b.value}; }
FASTTTS_DEVICE Condition operator!(Condition a) { return {!a.holds}; }
FASTTTS_DEVICE Condition operator&&(Condition a, Condition b) { return {a.holds && b.holds}; }
FASTTTS_DEVICE Condition operator||(Condition a, Condition b) { return {a.holds || b.holds}; }

FASTTTS_DEVICE Real select(Condition condition, Real a, Real b) {
  return condition.holds ? a.value : b.value;
}

FASTTTS_DEVICE Real min(Real a, Real b) {
  return select(a < b || Condition{std::isnan(a.value)}, a, b);
}
FASTTTS_DEVICE Real max(Real a, Real b) {
  return select(a > b || Condition{std::isnan(a.value)}, a, b);
}

FASTTTS_DEVICE Real abs(Real x) { return std::fabs(x.value); }
FASTTTS_DEVICE Real sqrt(Real x) { return std::sqrt(x.value); }
FASTTTS_DEVICE Real rsqrt(Real x) { return 1 / sqrt(x); }
FASTTTS_DEVICE Real exp(Real x) { return std::exp(x.value); }
FASTTTS_DEVICE Real log(Real x) { return std::log(x.value); }
FASTTTS_DEVICE Real log1p(Real x) { return std::log1p(x.value); }
FASTTTS_DEVICE Real softplus(Real x) { return max(x, 0) + log1p(exp(-abs(x))); }
FASTTTS_DEVICE Real erf(Real x) { return std::erf(x.value); }
FASTTTS_DEVICE Real tanh(Real x) { return std::tanh(x.value); }

FASTTTS_DEVICE Real sigmoid(Real x) {
  return simt::approximate_reciprocal(1 + simt::approximate_exp2(-log2_e * x.value));
}

}  // namespace fasttts::detail::loops
