// The dropout mask: a pure function of the seed, the item, the head, the query and the key.
//
// One Philox draw decides the 8 cells of a 16 x 16 square that one lane of a tensor core holds:
// the queries {0, 8} + a and the keys {0, 1, 8, 9} + 2 * b, for a below 8 and b below 4.
#pragma once

#include <cstdint>

#include "fasttts/core/detail/random.hpp"

namespace fasttts::detail {

struct DropoutRate {
  std::uint32_t threshold;  ///< A cell is dropped if its word is below this
  float gain;               ///< For the weights that are kept

  explicit constexpr DropoutRate(double rate)
      : threshold(static_cast<std::uint32_t>(rate * 0xffffffffU)),
        gain(rate < 1 ? static_cast<float>(1 / (1 - rate)) : 0) {}

  constexpr bool is_on() const { return threshold != 0; }
};

/// The mask of one head of one item.
struct DropoutMask {
  WordPair key;
  std::uint32_t item;
  std::uint32_t head;
  std::uint32_t threshold;

  /// For `row` = 8 * (query / 16) + a and `column` = 4 * (key / 16) + b. The bit number
  /// 4 * (key / 8 % 2) + 2 * (query / 8 % 2) + key % 2 is set if that cell is kept.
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
