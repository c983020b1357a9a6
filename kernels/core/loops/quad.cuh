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

  /// In bytes. Hiding the stride keeps this to one instruction, and its 64-bit copy out of
  /// registers.
  FASTTTS_DEVICE std::int64_t offset(int slot, const Operand& operand) const {
    return std::int64_t{first + slot} * simt::opaque(operand.stride);
  }

  constexpr bool has(int slot) const {
    return static_cast<unsigned>(first + slot) < static_cast<unsigned>(length);
  }
};

/// How many elements `address` lies past the start of an aligned run of `size`.
template <int size = quad_size>
FASTTTS_DEVICE int misalignment(const Operand& operand, const std::byte* address) {
  const auto low_bits = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(address));
  return (low_bits >> (operand.element == Element::float32 ? 2 : 1)) % size;
}

/// Starts the loads of a quad, and leaves its bits in `quad` for `convert`. The loads of all the
/// inputs are then in flight together. `start` is where the segment begins.
template <bool as_vector>
FASTTTS_DEVICE void fetch(const Operand& operand, const std::byte* start, Span span, Quad& quad) {
  const auto fetch_as = [&](auto word) {
    using Word = decltype(word);
    if constexpr (as_vector) {
      using Words = simt::Pack<std::uint32_t, quad_size * sizeof(Word) / 4>;
      const Word* from = reinterpret_cast<const Word*>(start) + span.first;
      const Words words = simt::load(reinterpret_cast<const Words*>(from));
      std::memcpy(&quad, &words, sizeof words);
    } else {
      FASTTTS_UNROLL
      for (int slot = 0; slot < quad_size; ++slot) {
        const std::byte* from = start + span.offset(slot, operand);
        const std::uint32_t bits =
            span.has(slot) ? std::uint32_t{simt::load(reinterpret_cast<const Word*>(from))} : 0U;
        std::memcpy(&quad[slot], &bits, sizeof bits);
      }
    }
  };
  if (operand.element == Element::float32) {
    fetch_as(std::uint32_t{});
  } else {
    fetch_as(std::uint16_t{});
  }
}

/// A vector load leaves two 16-bit elements in a word, and separate loads leave one.
template <bool as_vector>
FASTTTS_DEVICE void convert(const Operand& operand, Quad& quad) {
  std::uint32_t words[quad_size];
  std::memcpy(words, &quad, sizeof words);
  const auto widen_as = [&](auto half) {
    FASTTTS_UNROLL
    for (int slot = 0; slot < quad_size; ++slot) {
      half.bits = as_vector ? words[slot / 2] >> (slot % 2 * 16) : words[slot];
      quad[slot] = simt::to_float(half);
    }
  };
  if (operand.element == Element::float16) {
    widen_as(Float16{});
  } else if (operand.element == Element::bfloat16) {
    widen_as(BFloat16{});
  }
}

template <bool as_vector>
FASTTTS_DEVICE void store_quad(const Operand& operand, std::byte* start, Span span, Quad quad) {
  operand.visit(start, [&](auto* to) {
    using T = std::remove_pointer_t<decltype(to)>;
    simt::Pack<T, quad_size> pack{};
    FASTTTS_UNROLL
    for (int slot = 0; slot < quad_size; ++slot) pack[slot] = simt::from_float<T>(quad[slot]);
    if constexpr (as_vector) {
      simt::store(simt::as_pack<quad_size>(to + span.first), pack);
    } else {
      FASTTTS_UNROLL
      for (int slot = 0; slot < quad_size; ++slot) {
        std::byte* address = start + span.offset(slot, operand);
        simt::store_if(span.has(slot), reinterpret_cast<T*>(address), pack[slot]);
      }
    }
  });
}

}  // namespace fasttts::detail::loops
