#pragma once

#include <cstdint>

#include "fasttts/core/detail/random.hpp"

namespace fasttts::detail {

/// A shuffle of [0, size) that is computed and not stored, so any entry of any epoch costs the
/// same. It is a Feistel network on the next power of four, repeated until it lands in range.
///
/// A stored loader state depends on these very values.
class Permutation {
 public:
  /// Shuffles with different `name`s are unrelated.
  Permutation(std::int64_t size, WordPair key, WordPair name)
      : size_(size), key_(key), name_(name) {
    while (std::int64_t{1} << 2 * half_bits_ < size) ++half_bits_;
  }

  std::int64_t operator()(std::int64_t index) const {
    const std::uint32_t mask = (1U << half_bits_) - 1;
    do {
      WordPair halves{static_cast<std::uint32_t>(index >> half_bits_),
                      static_cast<std::uint32_t>(index) & mask};
      for (std::uint32_t round = 0; round < 6; ++round) {
        const std::uint32_t noise =
            philox(key_, {halves.second, round, name_.first, name_.second}).x;
        halves = {halves.second, halves.first ^ (noise & mask)};
      }
      index = std::int64_t{halves.first} << half_bits_ | halves.second;
    } while (index >= size_);
    return index;
  }

 private:
  std::int64_t size_;
  WordPair key_;
  WordPair name_;
  int half_bits_ = 3;  ///< With fewer, some orders of a few items are much likelier than others.
};

}  // namespace fasttts::detail
