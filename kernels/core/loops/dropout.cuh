// Dropout's factors for a thread's quads.
#pragma once

#include "core/loops/dropout.hpp"
#include "core/loops/quad.cuh"
#include "core/loops/real.cuh"

namespace fasttts::detail::loops {

/// The factors of one quad, as a bit for each slot.
struct KeepFactors {
  std::uint32_t bits;
  float gain;

  FASTTTS_DEVICE Real operator[](int slot) const { return (bits >> slot & 1) != 0 ? gain : 0; }
};

class RowDropout {
 public:
  FASTTTS_DEVICE RowDropout(const Dropout& dropout, const Segment& segment)
      : mask_(dropout.mask_of(seed_of(dropout), segment.item)), gain_(dropout.gain()) {}

  /// A quad starts where memory is aligned, so in a row of odd length it may span two groups.
  FASTTTS_DEVICE KeepFactors factors(const Segment& segment, Span span) const {
    if (mask_.threshold == 0) return {~0U, 1};
    constexpr unsigned group_size = Dropout::group_size;
    // Before a row's start this wraps around, and gives a group whose bits are not used.
    const unsigned first = segment.start + span.first;
    // Hiding the key stops the compiler from keeping each round's key in a register.
    DropoutMask mask = mask_;
    mask.key = {simt::opaque(mask.key.first), simt::opaque(mask.key.second)};
    std::uint32_t bits = mask.kept(segment.row, first / group_size);
    if (first % group_size + quad_size > group_size)
      bits |= mask.kept(segment.row, (first + quad_size) / group_size) << group_size;
    return {bits >> first % group_size, gain_};
  }

  /// The factor of one element of any row of the segment's item.
  FASTTTS_DEVICE Real factor(int row, unsigned index) const {
    if (mask_.threshold == 0) return 1;
    DropoutMask mask = mask_;
    mask.key = {simt::opaque(mask.key.first), simt::opaque(mask.key.second)};
    const std::uint32_t bits = mask.kept(row, index / Dropout::group_size);
    return (bits >> index % Dropout::group_size & 1) != 0 ? gain_ : 0;
  }

 private:
  static FASTTTS_DEVICE std::int64_t seed_of(const Dropout& dropout) {
    if (!dropout.is_on()) return 0;
    if (dropout.is_seed_wide()) return simt::load(dropout.seed<std::int64_t>());
    return simt::load(dropout.seed<std::int32_t>());
  }

  DropoutMask mask_;
  float gain_;
};

}  // namespace fasttts::detail::loops
