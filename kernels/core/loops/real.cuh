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

FASTTTS_DEVICE Real abs(Real x) { return std::fabs(x.value); }
FASTTTS_DEVICE Real sqrt(Real x) { return std::sqrt(x.value); }
FASTTTS_DEVICE Real tanh(Real x) { return std::tanh(x.value); }

FASTTTS_DEVICE Real sigmoid(Real x) {
  return simt::approximate_reciprocal(1 + simt::approximate_exp2(-log2_e * x.value));
}

}  // namespace fasttts::detail::loops
