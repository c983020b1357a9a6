// How a GPU learns, with no help from the host, whether a collective can be trusted.
//
// A seal has a float for each bit of the call's signature, but the first is always 1. It is summed
// after the call's values. If every rank made the same call and finished it, each sum is 0 or the
// number of ranks. After an abort, or if any rank differs, some sum is not.
#pragma once

#include <cstdint>

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/cuda.hpp"

namespace fasttts::detail {

inline constexpr int seal_size = 32;

/// It is copied to the host after each call.
struct SealRecord {
  std::uint32_t is_broken;
  std::uint32_t calls;  ///< That have ended
};

void write_seal(Cuda where, float* seal, std::uint32_t signature);

/// Unless the summed seal is whole, it makes `values` NaN, now and ever after.
void check_seal(Cuda where, const float* seal, std::uint32_t signature, int ranks,
                const RealOutput<1, Device>& values, SealRecord* record);

}  // namespace fasttts::detail
