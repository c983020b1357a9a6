// What every operation with dropout shares: a mask is a pure function of a seed and a position.
#pragma once

#include <cstdint>

#include "fasttts/core/detail/random.hpp"

namespace fasttts::detail {

struct DropoutRate {
  std::uint32_t threshold;  ///< A cell is dropped if its word is below this
  float gain;               ///< For the cells that are kept

  explicit constexpr DropoutRate(double rate)
      : threshold(static_cast<std::uint32_t>(rate * 0xffffffffU)),
        gain(rate < 1 ? static_cast<float>(1 / (1 - rate)) : 0) {}

  constexpr bool is_on() const { return threshold != 0; }
};

/// One of the independent masks of one item: in attention, that of a head.
struct DropoutMask {
  WordPair key;
  std::uint32_t item;
  std::uint32_t head;
  std::uint32_t threshold;

  /// One Philox draw decides 8 cells. Each of the low 8 bits is set if its cell is kept.
  ///
  /// Two cells share a word, and the second reads it with its halves swapped. So each has the rate
  /// to 32 bits, and sees the other's half only to settle a tie, once in 65,536 times.
  constexpr std::uint32_t kept(std::uint32_t row, std::uint32_t column) const {
    const WordQuad words = philox(key, {column, row, head, item});
    return pair(words.x, 0) | pair(words.y, 2) | pair(words.z, 4) | pair(words.w, 6);
  }

 private:
  constexpr std::uint32_t pair(std::uint32_t word, int bit) const {
    return (word >= threshold ? 1U << bit : 0) |
           ((word << 16 | word >> 16) >= threshold ? 2U << bit : 0);
  }
};

}  // namespace fasttts::detail
