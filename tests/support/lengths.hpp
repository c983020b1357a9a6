#pragma once

#include <vector>

#include "support/tensor.hpp"

namespace test {

/// In samples at 22,050 Hz. Like LJ Speech's, they run from 1.1 to 10.1 s, with a mean of 6.6.
inline std::vector<std::int64_t> speech_lengths(int count) {
  Random random(0);
  std::vector<std::int64_t> lengths(count);
  for (std::int64_t& length : lengths)
    length = std::llround(22050 * (1.1 + 9 * std::pow(random.real(0, 1), 0.64)));
  return lengths;
}

}  // namespace test
