// Counter-based generators: a value depends only on its key and its place, so every thread, lane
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

struct WordQuad {
  std::uint32_t x, y, z, w;
};

/// Philox-4x32, by default with the 7 rounds that pass BigCrush. A GPU draws a bit from it in a
/// fifth of Threefry's instructions.
template <int rounds = 7>
constexpr WordQuad philox(WordPair key, WordQuad counter) {
  if constexpr (rounds == 0) {
    return counter;
  } else {
    const std::uint64_t first = std::uint64_t{0xd2511f53U} * counter.x;
    const std::uint64_t second = std::uint64_t{0xcd9e8d57U} * counter.z;
    return philox<rounds - 1>({key.first + 0x9e3779b9U, key.second + 0xbb67ae85U},
                              {static_cast<std::uint32_t>(second >> 32) ^ counter.y ^ key.first,
                               static_cast<std::uint32_t>(second),
                               static_cast<std::uint32_t>(first >> 32) ^ counter.w ^ key.second,
                               static_cast<std::uint32_t>(first)});
  }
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
