// Dropout's factors for a thread's quads.
#pragma once

#include "core/loops/dropout.hpp"
#include "core/loops/quad.cuh"
#include "core/loops/real.cuh"

namespace fasttts::detail::loops {

/// The factors of one step, as a bit for each slot.
struct KeepFactors {
  std::uint32_t bits;
  float gain;

  FASTTTS_DEVICE Real operator[](int slot) const { return (bits >> slot & 1) != 0 ? gain : 0; }
};

class RowDropout {
 public:
  FASTTTS_DEVICE RowDropout(const Dropout& dropout, const Segment& segment)
      : mask_(dropout.mask_of(seed_of(dropout), segment.item)), gain_(dropout.gain()) {}

  template <int quads>
  FASTTTS_DEVICE KeepFactors factors(const Segment& segment, Quads own) const {
    if (mask_.threshold == 0) return {~0U, 1};
    std::uint32_t bits = 0;
    FASTTTS_UNROLL
    for (int quad = 0; quad < quads; ++quad)
      bits |= kept_in_quad(segment.row, segment.start + own.start(quad)) << quad * quad_size;
    return {bits, gain_};
  }

  /// It draws again whenever a slot lies in another group than the one before it.
  template <int slots>
  FASTTTS_DEVICE KeepFactors factors(const Segment& segment, Slots own) const {
    if (mask_.threshold == 0) return {~0U, 1};
    constexpr unsigned group_size = Dropout::group_size;
    std::uint32_t bits = 0;
    std::uint32_t drawn = 0;
    FASTTTS_ROLLED
    for (int slot = 0; slot < slots; ++slot) {
      const unsigned index = segment.start + own.index(slot);
      if (slot == 0 || static_cast<int>(index % group_size) < own.step)
        drawn = kept(segment.row, index / group_size);
      bits |= (drawn >> index % group_size & 1) << slot;
    }
    return {bits, gain_};
  }

  FASTTTS_DEVICE bool is_on() const { return mask_.threshold != 0; }
  FASTTTS_DEVICE float gain() const { return gain_; }

  /// A bit for each element of one group, in any row of the segment's item.
  FASTTTS_DEVICE std::uint32_t kept(int row, unsigned group) const {
    // Hiding the key stops the compiler from keeping each round's key in a register.
    DropoutMask mask = mask_;
    mask.key = {simt::opaque(mask.key.first), simt::opaque(mask.key.second)};
    return mask.kept(row, group);
  }

 private:
  /// A quad starts where memory is aligned, so in a row of odd length it may span two groups.
  /// Before a row's start `first` wraps around, and gives a group whose bits are not used.
  FASTTTS_DEVICE std::uint32_t kept_in_quad(int row, unsigned first) const {
    constexpr unsigned group_size = Dropout::group_size;
    std::uint32_t bits = kept(row, first / group_size);
    if (first % group_size + quad_size > group_size)
      bits |= kept(row, (first + quad_size) / group_size) << group_size;
    return (bits >> first % group_size) % (1U << quad_size);
  }

  static FASTTTS_DEVICE std::int64_t seed_of(const Dropout& dropout) {
    if (!dropout.is_on()) return 0;
    if (dropout.is_seed_wide()) return simt::load(dropout.seed<std::int64_t>());
    return simt::load(dropout.seed<std::int32_t>());
  }

  DropoutMask mask_;
  float gain_;
};

}  // namespace fasttts::detail::loops
