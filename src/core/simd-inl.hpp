// Vector helpers. Highway includes this file once for each target, hence the toggling guard.
#if defined(FASTTTS_CORE_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_CORE_SIMD_INL
#undef FASTTTS_CORE_SIMD_INL
#else
#define FASTTTS_CORE_SIMD_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "core/scratch.hpp"
#include "fasttts/core/half.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, max_lanes>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats floats;
inline constexpr hn::RebindToSigned<Floats> ints;
inline constexpr int lanes = static_cast<int>(hn::MaxLanes(floats));

HWY_INLINE Vector splat(float value) { return hn::Set(floats, value); }

/// `lanes` elements from any address, widened to float.
HWY_INLINE Vector load_floats(const float* from) { return hn::LoadU(floats, from); }

HWY_INLINE Vector load_floats(const std::int16_t* from) {
  const hn::Rebind<std::int16_t, Floats> shorts;
  return hn::ConvertTo(floats, hn::PromoteTo(ints, hn::LoadU(shorts, from)));
}

template <class Half>
HWY_INLINE auto load_bits(const Half* from) {
  return hn::PromoteTo(ints, hn::LoadU(hn::Rebind<std::uint16_t, Floats>(), &from->bits));
}

HWY_INLINE Vector load_floats(const BFloat16* from) {
  return hn::BitCast(floats, hn::ShiftLeft<16>(load_bits(from)));
}

HWY_INLINE Vector load_floats(const Float16* from) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  const auto bits = hn::LoadU(hn::Rebind<std::uint16_t, Floats>(), &from->bits);
  return hn::PromoteTo(floats, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), bits));
#else
  // Highway's software conversion turns infinity and NaN into large finite numbers.
  const auto bits = load_bits(from);
  const auto rest = hn::And(bits, hn::Set(ints, 0x7fff));
  const auto bias = hn::IfThenElse(hn::Gt(rest, hn::Set(ints, 0x7bff)), hn::Set(ints, 0x70000000),
                                   hn::Set(ints, 0x38000000));
  const auto normal = hn::Add(hn::ShiftLeft<13>(rest), bias);
  const auto subnormal = hn::BitCast(ints, hn::Mul(hn::ConvertTo(floats, rest), splat(0x1p-24F)));
  const auto magnitude = hn::IfThenElse(hn::Lt(rest, hn::Set(ints, 0x400)), subnormal, normal);
  return hn::BitCast(floats, hn::Or(magnitude, hn::ShiftLeft<16>(hn::Xor(bits, rest))));
#endif
}

/// Up to `count` elements, `stride` apart, and then zeros. It reads nothing else.
template <class T>
HWY_INLINE Vector load_floats(const T* from, std::int64_t stride, std::int64_t count) {
  if (HWY_LIKELY(stride == 1 && count >= lanes)) return load_floats(from);
  T gathered[lanes] = {};
  for (int lane = 0; lane < lanes && lane < count; ++lane) gathered[lane] = from[lane * stride];
  return load_floats(gathered);
}

/// `lanes` elements to any address, rounded to nearest, ties to even.
HWY_INLINE void store_floats(Vector values, float* to) { hn::StoreU(values, floats, to); }

HWY_INLINE void store_floats(Vector values, BFloat16* to) {
  const hn::RebindToUnsigned<Floats> words;
  const auto bits = hn::BitCast(words, hn::IfThenElse(hn::IsNaN(values), splat(NAN), values));
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  const auto rounded = hn::ShiftRight<16>(hn::Add(bits, hn::Add(odd, hn::Set(words, 0x7fff))));
  const hn::Rebind<std::uint16_t, Floats> shorts;
  hn::StoreU(hn::DemoteTo(shorts, hn::BitCast(ints, rounded)), shorts, &to->bits);
}

HWY_INLINE void store_floats(Vector values, Float16* to) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  const hn::Rebind<std::uint16_t, Floats> shorts;
  const auto halves = hn::DemoteTo(hn::Rebind<hwy::float16_t, Floats>(), values);
  hn::StoreU(hn::BitCast(shorts, halves), shorts, &to->bits);
#else
  // Highway's software conversion truncates.
  float spilled[lanes];
  store_floats(values, spilled);
  for (int lane = 0; lane < lanes; ++lane) to[lane] = Float16(spilled[lane]);
#endif
}

/// Up to `count` elements, `stride` apart.
template <class T>
HWY_INLINE void store_floats(Vector values, T* to, std::int64_t stride, std::int64_t count) {
  if (HWY_LIKELY(stride == 1 && count >= lanes)) return store_floats(values, to);
  T spilled[lanes];
  store_floats(values, spilled);
  for (int lane = 0; lane < lanes && lane < count; ++lane) to[lane * stride] = spilled[lane];
}

/// Prefetches `origin[offset]`, which need not exist.
template <class T>
HWY_INLINE void prefetch(const T* origin, std::int64_t offset) {
  __builtin_prefetch(bit_cast<const void*>(bit_cast<std::uintptr_t>(origin) + offset * sizeof(T)));
}

/// Transposes a square of floats. Each round moves one bit from the column index to the row index.
HWY_INLINE void transpose([[maybe_unused]] Vector (&rows)[lanes]) {
#if HWY_TARGET == HWY_AVX2
  // AVX2 shuffles are cheap only within a 128-bit half, so only the last round leaves it.
  Vector next[lanes];
  for (std::size_t row = 0; row < lanes; row += 4) {
    const Vector* in = rows + row;
    const Vector low[] = {hn::InterleaveLower(floats, in[0], in[2]),
                          hn::InterleaveLower(floats, in[1], in[3])};
    const Vector high[] = {hn::InterleaveUpper(floats, in[0], in[2]),
                           hn::InterleaveUpper(floats, in[1], in[3])};
    next[row] = hn::InterleaveLower(floats, low[0], low[1]);
    next[row + 1] = hn::InterleaveUpper(floats, low[0], low[1]);
    next[row + 2] = hn::InterleaveLower(floats, high[0], high[1]);
    next[row + 3] = hn::InterleaveUpper(floats, high[0], high[1]);
  }
  for (int row = 0; row < 4; ++row) {
    rows[row] = hn::ConcatLowerLower(floats, next[row + 4], next[row]);
    rows[row + 4] = hn::ConcatUpperUpper(floats, next[row + 4], next[row]);
  }
#elif HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int round = 1; round < lanes; round *= 2) {
    Vector next[lanes];
#pragma GCC unroll 8
    for (std::size_t pair = 0; pair < lanes / 2; ++pair) {
      next[pair] = hn::ConcatEven(floats, rows[2 * pair + 1], rows[2 * pair]);
      next[pair + lanes / 2] = hn::ConcatOdd(floats, rows[2 * pair + 1], rows[2 * pair]);
    }
#pragma GCC unroll 16
    for (int row = 0; row < lanes; ++row) rows[row] = next[row];
  }
#endif
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
