// How plain PyTorch rounds, which sets the error that attention is allowed.
#pragma once

#include <cmath>
#include <type_traits>

namespace test {

using Rounding = double (*)(double);

inline double unrounded(double x) { return x; }

/// TF32 has the 11 significant bits of float16, and the range of float32.
inline double to_tf32(double x) {
  int exponent = 0;
  const double fraction = std::frexp(x, &exponent);
  return std::ldexp(std::round(std::ldexp(fraction, 11)), exponent - 11);
}

template <class T>
Rounding rounding_of(bool allow_tf32) {
  if (std::is_same_v<T, float>) return allow_tf32 ? to_tf32 : unrounded;
  return [](double x) -> double { return static_cast<float>(T(static_cast<float>(x))); };
}

}  // namespace test
