// How a GPU learns, with no help from the host, whether a collective can be trusted.
//
// A checksum has a float for each bit of the call's signature, but the first is always 1. It is
// summed after the call's values. If every rank made the same call and finished it, each sum is 0
// or the number of ranks. After an abort, or if any rank differs, some sum is not.
#pragma once

#include <cstdint>

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/cuda.hpp"

namespace fasttts::detail {

inline constexpr int checksum_size = 32;

/// It is copied to the host after each call.
struct ChecksumRecord {
  std::uint32_t has_failed;
  std::uint32_t calls;  ///< The number of calls that have ended
};

void write_checksum(Cuda where, float* checksum, std::uint32_t signature);

/// Fills `values` with NaN if the summed checksum is wrong, or if any earlier one was.
void verify_checksum(Cuda where, const float* checksum, std::uint32_t signature, int ranks,
                     const RealOutput<1, Device>& values, ChecksumRecord* record);

}  // namespace fasttts::detail
