// What happens to a tile of scores cell by cell: the bias, the hidden keys, and dropout.
#pragma once

#include "attention/job.cuh"
#include "core/runs.cuh"

namespace fasttts::detail::attention {

/// Adds the proximal bias and masks the hidden keys, for the warp's tokens against those from
/// `first`. Most tiles need neither branch.
template <int columns>
FASTTTS_DEVICE void bias_and_mask(Sums<columns>& scores, const Problem& problem, const Place& place,
                                  Reach reach, int first) {
  const Span own = place.of_warp();
  const int distance = first_distance(own.begin, first);
  if (problem.proximal_bias) {
    const float factor = -1 / problem.to_exponent;
    const auto origin = static_cast<float>(distance);
    scores.each([&](Cell cell) {
      const float bias =
          simt::approximate_log2(1 + fabsf(origin + static_cast<float>(cell.skew())));
      scores[cell] = fmaf(bias, factor, scores[cell]);
    });
  }
  if (first + columns > place.length || !reach.has_all(own, {first, first + columns})) {
    const int remaining = place.length - (first + Cell{0}.column());
    const Reach shifted{reach.before + distance, reach.after - distance};
    scores.each([&](Cell cell) {
      const bool seen = cell.across() < remaining && shifted.has(cell.skew());
      scores[cell] = seen ? scores[cell] : minus_infinity;
    });
  }
}

/// A bit for each of a lane's cells, which is set if dropout keeps it.
struct KeepMask {
  std::uint32_t bits;

  constexpr bool operator[](Cell cell) const { return (bits & 1U << cell.index) != 0; }
};

class Dropout {
 public:
  FASTTTS_DEVICE Dropout(const Problem& problem, const Place& place)
      : mask_{item_key(problem.dropout.is_on() ? load_integer(problem.dropout_seed, 0) : 0, 0),
              static_cast<std::uint32_t>(place.item), static_cast<std::uint32_t>(place.head),
              problem.dropout.threshold},
        own_(place.of_warp().begin) {}

  constexpr bool is_on() const { return mask_.threshold != 0; }

  /// Multiplies the cells that are kept by `gain`, and zeroes the others.
  template <int columns>
  FASTTTS_DEVICE void apply(KeepMask kept, Sums<columns>& cells, float gain = 1) const {
    if (is_on()) cells.each([&](Cell cell) { cells[cell] = kept[cell] ? gain * cells[cell] : 0; });
  }

  /// For the warp's queries, and the keys from `first`.
  template <int columns>
  FASTTTS_DEVICE KeepMask mask_for_queries(int first) const {
    return {is_on() ? draw<columns>(own_, first, 0, 16) : ~0U};
  }

  /// For the warp's keys, and the queries from `first`. Each square is drawn as its queries' warp
  /// would draw it, and then transposed: a lane's bits are in two others, with rows and columns
  /// exchanged.
  template <int columns>
  FASTTTS_DEVICE KeepMask mask_for_keys(int first) const {
    if (!is_on()) return {~0U};
    std::uint32_t bits = draw<columns>(first, own_, 16, 0);
    const int source = 8 * quad_lane() + quad_index() / 2;
    const std::uint32_t even = simt::shuffle(bits, source) >> quad_index() % 2 & 0x55555555U;
    const std::uint32_t odd = simt::shuffle(bits, source + 4) >> quad_index() % 2 & 0x55555555U;
    bits = even | odd << 1;
    return {(bits & 0xc3c3c3c3U) | (bits & 0x0c0c0c0cU) << 2 | (bits & 0x30303030U) >> 2};
  }

 private:
  /// A byte for each of a line of squares, which are `down` queries and `across` keys apart.
  template <int columns>
  FASTTTS_DEVICE std::uint32_t draw(unsigned query, unsigned key, int down, int across) const {
    DropoutMask mask = mask_;
    mask.key = {simt::opaque(mask.key.first), simt::opaque(mask.key.second)};
    std::uint32_t bits = 0;
    FASTTTS_UNROLL
    for (int square = 0; square < columns / 16; ++square) {
      bits |= mask.kept(query / 2 + quad_index() + square * down / 2,
                        key / 4 + quad_lane() + square * across / 4)
              << 8 * square;
    }
    return bits;
  }

  DropoutMask mask_;
  int own_;
};

}  // namespace fasttts::detail::attention
