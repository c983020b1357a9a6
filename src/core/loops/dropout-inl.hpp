// Dropout's factors for a chunk, on a CPU. Included once for each SIMD target.
#if defined(FASTTTS_LOOPS_DROPOUT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_LOOPS_DROPOUT_INL
#undef FASTTTS_LOOPS_DROPOUT_INL
#else
#define FASTTTS_LOOPS_DROPOUT_INL
#endif

#include <hwy/highway.h>

#include "core/loops/chunk-inl.hpp"
#include "core/loops/dropout.hpp"
#include "core/loops/real-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::loops::HWY_NAMESPACE {

class KeepFactors {
 public:
  HWY_INLINE KeepFactors(const Dropout& dropout, const Chunk& chunk)
      : step_(dropout.is_on() ? lanes : 0) {
    if (!dropout.is_on()) {
      store_floats(splat(1), factors_);
      return;
    }
    const std::int64_t seed =
        dropout.is_seed_wide() ? *dropout.seed<std::int64_t>() : *dropout.seed<std::int32_t>();
    const DropoutMask mask = dropout.mask_of(seed, chunk.segment.item);
    if (chunk.lanes_take_rows) {
      fill_across_rows(mask, dropout.gain(), chunk);
    } else {
      fill_along_row(mask, dropout.gain(), chunk);
    }
  }

  /// The factors of the chunk's vector `index`.
  Real operator[](int index) const { return Real(load_floats(factors_ + index * step_)); }

 private:
  static constexpr int group_size = Dropout::group_size;

  /// A vector of draws, whose rows or groups step by one. The compiler vectorizes this loop.
  HWY_NOINLINE HWY_FLATTEN static void draw(DropoutMask mask, int row, int row_step, int group,
                                            int group_step, std::int32_t* bits) {
#pragma GCC unroll 1
    for (int i = 0; i < lanes; ++i)
      bits[i] = static_cast<std::int32_t>(mask.kept(row + i * row_step, group + i * group_step));
  }

  template <class Ints>
  HWY_INLINE void store(int index, Ints bits, Ints own_bit, float gain) {
    const auto is_kept = hn::RebindMask(floats, hn::TestBit(bits, own_bit));
    store_floats(hn::IfThenElseZero(is_kept, splat(gain)), factors_ + index * lanes);
  }

  HWY_NOINLINE void fill_across_rows(const DropoutMask& mask, float gain, const Chunk& chunk) {
    std::int32_t bits[lanes];
    for (int i = 0; i < chunk.vectors; ++i) {
      const int index = chunk.segment.start + chunk.first + i;
      if (i == 0 || index % group_size == 0)
        draw(mask, chunk.segment.row, 1, index / group_size, 0, bits);
      store(i, hn::LoadU(ints, bits), hn::Set(ints, 1 << index % group_size), gain);
    }
  }

  /// A vector starts at a multiple of its length, so it lies in one group or is two whole groups.
  HWY_NOINLINE void fill_along_row(const DropoutMask& mask, float gain, const Chunk& chunk) {
    static_assert(lanes <= 2 * group_size);
    const int start = chunk.segment.start + chunk.first;
    const int skipped = start % group_size;
    std::int32_t bits[Chunk::max_vectors * lanes / group_size + lanes];
    for (int group = 0; group * group_size < skipped + chunk.vectors * lanes; group += lanes)
      draw(mask, chunk.segment.row, 0, start / group_size + group, 1, bits + group);

    const auto own_bit = hn::Set(ints, 1) << hn::Iota(ints, 0);
    for (int i = 0; i < chunk.vectors; ++i) {
      const int index = skipped + i * lanes;
      std::int32_t word = bits[index / group_size] >> index % group_size;
      if constexpr (lanes > group_size) word |= bits[index / group_size + 1] << group_size;
      store(i, hn::Set(ints, word), own_bit, gain);
    }
  }

  HWY_ALIGN Chunk::Buffer factors_;
  std::int64_t step_;
};

}  // namespace fasttts::detail::loops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
