// A thread moves four neighboring elements of a row at a time: as one vector if they are contiguous
// and aligned, and otherwise one by one. Every branch on an operand's type is uniform.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/loops/job.hpp"
#include "simt/simt.cuh"

namespace fasttts::detail::loops {

inline constexpr int quad_size = 4;

using Quad = simt::Pack<float, quad_size>;

/// Where a quad lies in a segment. It may overhang either end.
struct Span {
  int first;
  int length;  ///< Of the segment.

  constexpr bool is_whole() const { return first >= 0 && first + quad_size <= length; }
  constexpr bool has(int slot) const {
    return static_cast<unsigned>(first + slot) < static_cast<unsigned>(length);
  }
};

/// One operand's part of a segment.
class Cursor {
 public:
  /// Loaded bits, which are not yet converted. A 16-bit element is in the low half of its own word,
  /// or after a vector load, in the high half of the word before.
  using Bits = simt::Pack<std::uint32_t, quad_size>;

  Cursor() = default;

  /// `first` is where any of the thread's quads begins. They all have the same alignment.
  FASTTTS_DEVICE Cursor(const Operand& operand, const Segment& segment, int first)
      : start_(segment.in(operand)) {
    const int bytes = operand.element_bytes();
    const auto address = static_cast<int>(reinterpret_cast<std::uintptr_t>(start_) % 16);
    is_vector_ = operand.stride == 1 &&
                 ((address + first % quad_size * bytes) & (quad_size * bytes - 1)) == 0;
  }

  /// The segment's first element.
  FASTTTS_DEVICE float front(const Operand& operand) const {
    float value = 0;
    operand.visit(start_, [&](auto* from) { value = simt::to_float(simt::load(from)); });
    return value;
  }

  /// It only starts the loads, so that those of all the inputs are in flight together.
  FASTTTS_DEVICE Bits fetch(const Operand& operand, Span span) const {
    Bits bits{};
    const bool is_vector = is_vector_ && span.is_whole();
    if (operand.element == Element::float32) {
      const auto* from = reinterpret_cast<const std::uint32_t*>(start_);
      bits = simt::load_if(is_vector, simt::as_pack<quad_size>(from + span.first), bits);
      if (!is_vector) gather(from, operand.stride, span, bits);
    } else {
      const auto* from = reinterpret_cast<const std::uint16_t*>(start_);
      using Pair = simt::Pack<std::uint32_t, 2>;
      const Pair pair =
          simt::load_if(is_vector, reinterpret_cast<const Pair*>(from + span.first), Pair{});
      bits = {{pair[0], 0, pair[1], 0}};
      if (!is_vector) gather(from, operand.stride, span, bits);
    }
    return bits;
  }

  static FASTTTS_DEVICE Quad decode(const Operand& operand, Bits bits) {
    if (operand.element == Element::float16) return widen<Float16>(bits);
    if (operand.element == Element::bfloat16) return widen<BFloat16>(bits);
    Quad values;
    std::memcpy(&values, &bits, sizeof values);
    return values;
  }

  FASTTTS_DEVICE void store(const Operand& operand, Span span, Quad values) const {
    const bool is_vector = is_vector_ && span.is_whole();
    operand.visit(start_, [&](auto* to) {
      using T = std::remove_pointer_t<decltype(to)>;
      simt::Pack<T, quad_size> pack{};
      FASTTTS_UNROLL
      for (int slot = 0; slot < quad_size; ++slot) pack[slot] = simt::from_float<T>(values[slot]);
      simt::store_if(is_vector, simt::as_pack<quad_size>(to + span.first), pack);
      if (is_vector) return;
      to += std::int64_t{span.first} * operand.stride;
      FASTTTS_UNROLL
      for (int slot = 0; slot < quad_size; ++slot, to = simt::advanced(to, operand.stride))
        simt::store_if(span.has(slot), to, pack[slot]);
    });
  }

 private:
  template <class Word>
  static FASTTTS_DEVICE void gather(const Word* from, int stride, Span span, Bits& bits) {
    from += std::int64_t{span.first} * stride;
    FASTTTS_UNROLL
    for (int slot = 0; slot < quad_size; ++slot, from = simt::advanced(from, stride))
      bits[slot] = simt::load_if(span.has(slot), from, 0);
  }

  template <class Half>
  static FASTTTS_DEVICE Quad widen(Bits bits) {
    Quad values;
    FASTTTS_UNROLL
    for (int slot = 0; slot < quad_size; ++slot) {
      Half half;
      half.bits = static_cast<std::uint16_t>(slot % 2 == 0 ? bits[slot]
                                                           : bits[slot] | bits[slot & 2] >> 16);
      values[slot] = simt::to_float(half);
    }
    return values;
  }

  std::byte* start_;
  bool is_vector_;
};

}  // namespace fasttts::detail::loops
