#pragma once

#include "core/lengths.cuh"
#include "fasttts/alignment/detail/shape.hpp"

namespace fasttts::detail {

FASTTTS_DEVICE ItemSize size_of(const Ragged<Device>& ragged, std::int64_t item) {
  return ItemSize::checked(length_of(ragged.frame_lengths, item, ragged.frames()),
                           length_of(ragged.token_lengths, item, ragged.tokens()), ragged.shape);
}

}  // namespace fasttts::detail
