// Several numbers that a formula treats as one, as it does a CPU's vector. A thread then finds its
// addresses and branches on its options once for all of them.
#pragma once

#include "core/loops/real.cuh"

namespace fasttts::detail::tiles {

template <int count>
struct Reals {
  struct Conditions {
    loops::Condition each[count];
  };

  float values[count];

  FASTTTS_DEVICE Reals(float number = 0) {
    FASTTTS_UNROLL
    for (float& value : values) value = number;
  }

  /// Element i is `function(i)`, which gives a `loops::Real` or a float.
  template <class Function>
  static FASTTTS_DEVICE Reals of(const Function& function) {
    Reals result;
    FASTTTS_UNROLL
    for (int i = 0; i < count; ++i) result.values[i] = loops::Real(function(i)).value;
    return result;
  }

  FASTTTS_DEVICE loops::Real operator[](int i) const { return values[i]; }

  friend FASTTTS_DEVICE Reals operator+(const Reals& a, const Reals& b) {
    return of([&](int i) { return a[i] + b[i]; });
  }
  friend FASTTTS_DEVICE Reals operator-(const Reals& a, const Reals& b) {
    return of([&](int i) { return a[i] - b[i]; });
  }
  friend FASTTTS_DEVICE Reals operator*(const Reals& a, const Reals& b) {
    return of([&](int i) { return a[i] * b[i]; });
  }
  friend FASTTTS_DEVICE Reals max(const Reals& a, const Reals& b) {
    return of([&](int i) { return max(a[i], b[i]); });
  }
  friend FASTTTS_DEVICE Reals exp(const Reals& x) {
    return of([&](int i) { return exp(x[i]); });
  }
  friend FASTTTS_DEVICE Reals erf(const Reals& x) {
    return of([&](int i) { return erf(x[i]); });
  }

  friend FASTTTS_DEVICE Conditions operator==(const Reals& a, const Reals& b) {
    return where([&](int i) { return a[i] == b[i]; });
  }
  friend FASTTTS_DEVICE Conditions operator<=(const Reals& a, const Reals& b) {
    return where([&](int i) { return a[i] <= b[i]; });
  }
  friend FASTTTS_DEVICE Reals select(const Conditions& conditions, const Reals& a, const Reals& b) {
    return of([&](int i) { return select(conditions.each[i], a[i], b[i]); });
  }

 private:
  template <class Function>
  static FASTTTS_DEVICE Conditions where(const Function& function) {
    Conditions result{};
    FASTTTS_UNROLL
    for (int i = 0; i < count; ++i) result.each[i] = function(i);
    return result;
  }
};

}  // namespace fasttts::detail::tiles
