// Small helpers for host and device code alike.
#pragma once

#include <cstring>
#include <limits>

namespace fasttts::detail {

inline constexpr double pi = 3.14159265358979323846;
inline constexpr float log2_e = 1.44269504088896341F;
inline constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

/// Keeps a parameter out of template argument deduction.
template <class T>
struct Identity {
  using Type = T;
};
template <class T>
using NonDeduced = typename Identity<T>::Type;

template <class Int>
constexpr Int ceil_div(Int value, NonDeduced<Int> divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Int>
constexpr Int round_up(Int value, NonDeduced<Int> multiple) {
  return ceil_div(value, multiple) * multiple;
}

template <class Int>
constexpr Int round_down(Int value, NonDeduced<Int> multiple) {
  return value / multiple * multiple;
}

template <class Int>
constexpr bool is_power_of_two(Int value) {
  return value > 0 && (value & (value - 1)) == 0;
}

/// `index` with its log2(size) bits in reverse order.
constexpr int reverse_bits(int index, int size) {
  int reversed = 0;
  for (int bit = 1; bit < size; bit *= 2) reversed = 2 * reversed + ((index & bit) != 0 ? 1 : 0);
  return reversed;
}

template <class To, class From>
To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

}  // namespace fasttts::detail
