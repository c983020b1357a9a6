// 16-bit storage types. They have the layout of CUDA's __half and __nv_bfloat16 and of PyTorch's
// float16 and bfloat16, so pointers to those may be cast. All arithmetic is done in float.
#pragma once

#include <cmath>
#include <cstdint>

#include "fasttts/core/detail/arithmetic.hpp"

namespace fasttts {

/// IEEE binary16. Conversion from float rounds to nearest, ties to even.
struct Float16 {
  std::uint16_t bits;

  Float16() = default;

  explicit Float16(float value) : bits(std::signbit(value) ? 0x8000 : 0) {
    const float magnitude = std::fabs(value);
    if (std::isnan(value)) {
      bits |= 0x7e00;
    } else if (magnitude >= 65520.0F) {
      bits |= 0x7c00;
    } else {
      // Count units in the last place. A carry out of the mantissa lands in the exponent.
      const int exponent = magnitude < 0x1p-14F ? -14 : std::ilogb(magnitude);
      const auto units = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
      bits |= static_cast<std::uint16_t>(((exponent + 14) << 10) + units);
    }
  }

  explicit operator float() const {
    const std::uint32_t rest = bits & 0x7fffU;
    const std::uint32_t bias = rest >= 0x7c00 ? 0x70000000 : 0x38000000;
    const float magnitude = rest < 0x400 ? static_cast<float>(rest) * 0x1p-24F
                                         : detail::bit_cast<float>((rest << 13) + bias);
    return (bits & 0x8000) != 0 ? -magnitude : magnitude;
  }
};

/// The upper half of a float. Conversion from float rounds to nearest, ties to even.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;

  explicit BFloat16(float value) : bits(0x7fc0) {
    if (std::isnan(value)) return;
    const auto wide = detail::bit_cast<std::uint32_t>(value);
    bits = static_cast<std::uint16_t>((wide + 0x7fff + ((wide >> 16) & 1)) >> 16);
  }

  explicit operator float() const { return detail::bit_cast<float>(std::uint32_t{bits} << 16); }
};

}  // namespace fasttts
