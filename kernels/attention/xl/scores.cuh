// Transformer-XL's scores, for a block's queries and one step of keys at a time.
//
// A warp's 16 queries and `step` keys span `step` + 15 rows of the table. The warp has the products
// with all of those, and shifts each query's into line with its keys. The last 16 products of one
// step are the first of the next, and the block's rows of the table are a ring in shared memory. So
// no row is fetched twice by a block, or multiplied twice by a warp.
#pragma once

#include "attention/xl/job.cuh"

namespace fasttts::detail::attention {

/// Adds by_row[i, j + 15 - i] to cells[i,j]. A row stays within its quad, so each cell takes one
/// shuffle.
template <int step>
FASTTTS_DEVICE void add_shifted(const Sums<step + warp_rows>& by_row, Sums<step>& cells) {
  cells.each([&](Cell cell) {
    // The quad wants every second column from `shift`, of which this lane holds one.
    const int shift = 7 - quad_index() + cell.index % 2;
    const auto held = [&](int octet) {
      const float(&four)[4] = by_row.octets[cell.index / 4 + 1 - cell.half() + octet];
      const float even = four[2 * cell.half()];
      const float odd = four[2 * cell.half() + 1];
      return shift % 2 == 0 ? even : odd;
    };
    const float first = held(0);
    const float second = held(1);
    cells[cell] += simt::shuffle(quad_lane() >= shift / 2 ? first : second,
                                 4 * quad_index() + (quad_lane() + shift / 2) % 4);
  });
}

/// Small enough for heads of 96 channels to fit sm_75 in 16 bits, and sm_86 in 32.
template <class Tile>
inline constexpr int xl_step = sizeof(typename Tile::Element) == 2 ? 32 : 16;

template <class Tile, int step = xl_step<Tile>>
class XlScores {
  using T = typename Tile::Element;

 public:
  static constexpr int ring_rows = block_rows + step;

  /// The tiles of the content's queries and the keys, or those of the positions'.
  struct Buffers {
    simt::SharedArray<T> queries[2];
    simt::SharedArray<T> others[2];

    explicit Buffers(simt::SharedLayout& shared)
        : queries{take_tile<Tile>(shared, block_rows), take_tile<Tile>(shared, block_rows)},
          others{take_tile<Tile>(shared, step), take_tile<Tile>(shared, ring_rows)} {}
  };

  /// Starts to copy the queries and the first step.
  FASTTTS_DEVICE XlScores(const XlJob<Tile>& job, const XlPlace& place, const Buffers& buffers)
      : job_(job),
        place_(place),
        buffers_(buffers),
        content_(fetch_queries(job.operands.queries, 0)),
        position_(fetch_queries(job.position_queries, 1)),
        table_(fetch_table(0, block_rows)) {
    fetch(0);
  }

  /// Starts to copy the step from the key `first`, if there is one.
  FASTTTS_DEVICE void fetch(int first) {
    if (first >= place_.keys) return;
    keys_ = Tile::fetch(buffers_.others[0].get(),
                        job_.tokens(job_.operands.keys, place_).from(first), step);
    fetch_table(block_rows + first, step);
  }

  /// The scores of the step that has arrived, with minus infinity for hidden keys. A warp must ask
  /// for every step in turn.
  FASTTTS_DEVICE Sums<step> of_step(int first) {
    const std::uint32_t shown = shown_keys(first);
    const int row = block_rows - warp_rows - place_.warp_row + first;
    if (first == 0) last_ = products(row);
    Sums<step + warp_rows> by_row;
    FASTTTS_UNROLL
    for (int top = 0; top <= step; top += 16) {
      if (top > 0) last_ = products(row + top);
      last_.each([&](Cell cell) { by_row[Cell{top / 2 + cell.index}] = last_[cell]; });
    }
    Sums<step> cells = keys_.template dots<step>(content_);
    add_shifted(by_row, cells);
    cells.each([&](Cell cell) {
      cells[cell] = (shown & 1U << cell.across()) != 0 ? cells[cell] : minus_infinity;
    });
    return cells;
  }

 private:
  FASTTTS_DEVICE Tile fetch_queries(const DeviceView<const T, 4>& view, int index) const {
    return Tile::fetch(buffers_.queries[index].get(), job_.tokens(view, place_).from(place_.first),
                       block_rows)
        .below(place_.warp_row);
  }

  /// This and the next count rows from the first that the block needs.
  FASTTTS_DEVICE Tile fetch_table(int row, int count) const {
    const int first = job_.table_row(place_.first + block_rows - 1, 0);
    return Tile::fetch(buffers_.others[1].get() + row % ring_rows * Tile::pitch,
                       job_.table(place_).from(first + row), count);
  }

  FASTTTS_DEVICE Sums<16> products(int row) const {
    return table_.below(Tile::pitch == 0 ? row : row % ring_rows).template dots<16>(position_);
  }

  /// A bit for each key of the step, from the lane's first.
  FASTTTS_DEVICE std::uint32_t shown_keys(int first) const {
    const int key = first + simt::lane_index();
    const bool shown = key < place_.keys && is_shown(job_.key_mask, place_.item, key);
    return warp_reduce(shown ? 1U << simt::lane_index() : 0U,
                       [](std::uint32_t a, std::uint32_t b) { return a | b; }) >>
           Cell{0}.column();
  }

  const XlJob<Tile>& job_;
  const XlPlace& place_;
  const Buffers& buffers_;
  Tile content_;
  Tile position_;
  Tile table_;
  Tile keys_{};
  Sums<16> last_{};
};

}  // namespace fasttts::detail::attention
