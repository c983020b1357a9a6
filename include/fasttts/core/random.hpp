// A counter-based generator: a value depends only on its key and its place, so every thread, lane
// and processor agrees on it.
#pragma once

#include <cstdint>

namespace fasttts::detail {

struct WordPair {
  std::uint32_t first;
  std::uint32_t second;
};

template <int... rotations>
constexpr WordPair threefry_rounds(WordPair x, std::uint32_t first_key, std::uint32_t second_key) {
  ((x.first += x.second,
    x.second = (x.second << rotations | x.second >> (32 - rotations)) ^ x.first),
   ...);
  return {x.first + first_key, x.second + second_key};
}

/// Threefry-2x32 with 20 rounds. It has no multiplications, so it suits any SIMD target.
constexpr WordPair threefry(WordPair key, WordPair counter) {
  const std::uint32_t parity = key.first ^ key.second ^ 0x1bd11bdaU;
  WordPair x{counter.first + key.first, counter.second + key.second};
  x = threefry_rounds<13, 15, 26, 6>(x, key.second, parity + 1);
  x = threefry_rounds<17, 29, 16, 24>(x, parity, key.first + 2);
  x = threefry_rounds<13, 15, 26, 6>(x, key.first, key.second + 3);
  x = threefry_rounds<17, 29, 16, 24>(x, key.second, parity + 4);
  return threefry_rounds<13, 15, 26, 6>(x, parity, key.first + 5);
}

constexpr WordPair item_key(std::int64_t seed, std::int64_t item) {
  return {static_cast<std::uint32_t>(seed),
          static_cast<std::uint32_t>(seed >> 32) + static_cast<std::uint32_t>(item)};
}

/// Uniform on (0, 1].
constexpr float unit_interval(std::uint32_t word) {
  return static_cast<float>(static_cast<std::int32_t>(word >> 8) + 1) * 0x1p-24F;
}

}  // namespace fasttts::detail
