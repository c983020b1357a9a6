#pragma once

#include "fasttts/core/detail/lengths.hpp"
#include "simt/simt.cuh"

namespace fasttts::detail {

/// The length that the caller gave for `item`, unchecked; `full` if none was given.
FASTTTS_DEVICE std::int64_t length_of(const Lengths<Device>& lengths, std::int64_t item,
                                      std::int64_t full) {
  return LengthsAccess::visit(lengths, full,
                              [item](auto values) { return simt::load(values.address(item)); });
}

}  // namespace fasttts::detail
