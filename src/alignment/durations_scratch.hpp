// What the CPU operations on durations share between their SIMD targets.
#pragma once

#include <cstdint>

#include "core/matrix.hpp"
#include "core/scratch.hpp"
#include "fasttts/alignment/detail/durations.hpp"

namespace fasttts::detail {

/// The channels that are taken at a time.
inline constexpr int channel_block = max_lanes;

struct DurationsScratch {
  int* starts;      ///< [T + 1]: the first frame of each token, and then the total
  Matrix by_frame;  ///< [channel_block, F], with a vector to spare
  Matrix by_token;  ///< [channel_block, T]
  Matrix divisors;  ///< [channel_block, T]

  DurationsScratch(Carver& carver, const Shape<3>& shape)
      : starts(carver.take<int>(shape[2] + 1)),
        by_frame(take_matrix(carver, channel_block, shape[1] + max_lanes)),
        by_token(take_matrix(carver, channel_block, shape[2])),
        divisors(take_matrix(carver, channel_block, shape[2])) {}
};

/// Fills in `starts`, and returns the frames that the durations cover. A failed item has none.
inline ItemSize find_starts(const Ragged<Host>& ragged, const IntegerInput<2, Host>& durations,
                            std::int64_t item, int* starts) {
  const ItemSize size = size_of(ragged, item);
  starts[0] = 0;
  for (int token = 0; token < size.tokens; ++token) {
    const auto duration =
        durations.visit([&](auto view) -> std::int64_t { return view(item, token); });
    if (duration < 0 || duration > size.frames - starts[token]) return {0, 0, Status::bad_duration};
    starts[token + 1] = starts[token] + static_cast<int>(duration);
  }
  return {starts[size.tokens], size.tokens, size.status};
}

}  // namespace fasttts::detail
