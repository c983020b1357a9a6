// Moves four neighboring elements of a row, a quad, as one vector. A thread takes several quads in
// a step, which share the cost of the branches on each operand's type.
#pragma once

#include "core/loops/elements.cuh"

namespace fasttts::detail::loops {

inline constexpr int quad_size = 4;

using Quad = simt::Pack<float, quad_size>;

/// Where a thread's quads lie in a row. They may overhang either end, or lie beyond it.
struct Quads {
  int first;
  int step;    ///< From one quad to the next.
  int length;  ///< Of the row.

  constexpr int start(int quad) const { return first + quad * step; }
  constexpr int index(int slot) const { return start(slot / quad_size) + slot % quad_size; }

  constexpr bool has(int slot) const { return is_below(index(slot), length); }

  /// An empty row must have no quad before its start.
  constexpr bool touches(int quad) const {
    return is_below(start(quad) + quad_size - 1, length + quad_size - 1);
  }

  constexpr bool is_whole(int quad) const {
    return is_below(start(quad), simt::max(length - (quad_size - 1), 0));
  }
};

/// Starts a vector load of each quad that touches the row, for `widen<true>`. The other quads keep
/// their bits.
template <int count>
FASTTTS_DEVICE void fetch_vectors(Element element, const std::byte* row, Quads quads,
                                  float (&bits)[count]) {
  const auto fetch_as = [&](auto word) {
    using Words = simt::Pack<std::uint32_t, quad_size * sizeof word / 4>;
    const auto* from = reinterpret_cast<const decltype(word)*>(row);
    FASTTTS_UNROLL
    for (int quad = 0; quad < count / quad_size; ++quad) {
      from = simt::advanced(from, quad == 0 ? quads.first : quads.step);
      Words words;
      std::memcpy(&words, bits + quad * quad_size, sizeof words);
      words = simt::load_if(quads.touches(quad), reinterpret_cast<const Words*>(from), words);
      std::memcpy(bits + quad * quad_size, &words, sizeof words);
    }
  };
  if (element == Element::float32) {
    fetch_as(std::uint32_t{});
  } else {
    fetch_as(std::uint16_t{});
  }
}

/// Stores each whole quad as a vector.
template <int count>
FASTTTS_DEVICE void store_vectors(Element element, std::byte* row, Quads quads,
                                  const float (&values)[count]) {
  visit(element, row, [&](auto* to) {
    using T = std::remove_pointer_t<decltype(to)>;
    FASTTTS_UNROLL
    for (int quad = 0; quad < count / quad_size; ++quad) {
      to = simt::advanced(to, quad == 0 ? quads.first : quads.step);
      simt::Pack<T, quad_size> pack{};
      FASTTTS_UNROLL
      for (int i = 0; i < quad_size; ++i)
        pack[i] = simt::from_float<T>(values[quad * quad_size + i]);
      simt::store_if(quads.is_whole(quad), simt::as_pack<quad_size>(to), pack);
    }
  });
}

/// Stores the elements of one quad that lie within the row.
template <int count>
FASTTTS_DEVICE void store_partial_quad(Element element, std::byte* row, Quads quads, int quad,
                                       const float (&values)[count]) {
  visit(element, row, [&](auto* start) {
    using T = std::remove_pointer_t<decltype(start)>;
    T* to = simt::advanced(start, quads.start(quad));
    FASTTTS_UNROLL
    for (int i = 0; i < quad_size; ++i) {
      const int slot = quad * quad_size + i;
      simt::store_if(quads.has(slot), to + i, simt::from_float<T>(values[slot]));
    }
  });
}

}  // namespace fasttts::detail::loops
