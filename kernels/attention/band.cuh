// The cells of a block's rows that lie within the window: all that the tables touch.
#pragma once

#include "attention/job.cuh"

namespace fasttts::detail::attention {

/// The band is held in shared memory, as [slots,64]. A cell's slot is the window plus the distance
/// from its own token to the other. In a main loop, a warp uses only its own rows.
class Band {
 public:
  /// 4 times an odd number, so that a warp's cells lie in different banks even along a diagonal.
  static constexpr int pitch = block_rows + 4;

  static simt::SharedArray<float> take(simt::SharedLayout& shared, const Problem& problem) {
    return shared.take<float>(problem.slots * pitch);
  }

  FASTTTS_DEVICE Band(simt::SharedArray<float> memory, const Problem& problem, const Place& place)
      : cells_(memory.get()), slots_(problem.slots), row_(place.warp_row), own_(place.of_warp()) {}

  /// Whether the warp has any cells among these tokens.
  constexpr bool meets(Span others) const {
    return slots_ > 0 && Reach{slots_ / 2, slots_ / 2}.has_any(own_, others);
  }

  /// A lane's cells of one tile. Outside the band, its accesses do nothing.
  struct Crossing {
    float* origin;
    int first_slot;
    unsigned slots;

    FASTTTS_DEVICE float load(Cell cell, float otherwise) const {
      return simt::load_if(has(cell), at(cell), otherwise);
    }
    FASTTTS_DEVICE void store(Cell cell, float value) const {
      simt::store_if(has(cell), at(cell), value);
    }
    constexpr bool has(Cell cell) const {
      return static_cast<unsigned>(first_slot + cell.skew()) < slots;
    }
    constexpr float* at(Cell cell) const { return origin + (cell.skew() * pitch + cell.down()); }
  };

  /// For the tile that starts at the token `first`.
  FASTTTS_DEVICE Crossing crossing(int first) const {
    const int slot = slots_ / 2 + first_distance(own_.begin, first);
    return {at(slot, row_ + quad_index()), slot, static_cast<unsigned>(slots_)};
  }

  /// Sets each cell to the product of its row of `own` and its row of the table. One that no step
  /// need visit, since its key is hidden or does not exist, is set to `absent`.
  template <class Tile, class Own>
  FASTTTS_DEVICE void set_to_dots(const Own& own, Tile table, Reach reach, int length,
                                  float absent) const {
    for (int top = 0; top < slots_; top += 16) {
      const Sums<16> dots = table.below(top).template dots<16>(own);
      dots.each([&](Cell cell) {
        const int slot = top + cell.column();
        const int distance = slot - slots_ / 2;
        const int key = own_.begin + cell.row() + distance;
        const bool seen = key >= 0 && key < length && reach.has(distance);
        simt::store_if(has(slot), at(slot, row_ + cell.row()), seen ? dots[cell] : absent);
      });
    }
  }

  /// Adds the table's rows to `sums`, each with the weight `weight_of(value, cell)`.
  template <class Tile, class Weight>
  FASTTTS_DEVICE void add_weighted(Tile table, Sums<Tile::width>& sums, Weight weight_of) const {
    for (int top = 0; top < slots_; top += 16) {
      Sums<16> weights;
      weights.each([&](Cell cell) {
        const int slot = top + cell.column();
        const float value = simt::load_if(has(slot), at(slot, row_ + cell.row()), 0);
        weights[cell] = has(slot) ? weight_of(value, cell) : 0;
      });
      table.below(top).add_weighted(weights, sums);
    }
  }

  /// The block writes its queries' band to `to` [slots,T].
  FASTTTS_DEVICE void send(DeviceView<float, 2> to, const Place& place) const {
    each_in_block([&](int slot, int row) {
      simt::store(to.address(slot, place.first + row), simt::load(at(slot, row)));
    });
  }

  /// The block starts to fetch the same cells for its keys.
  FASTTTS_DEVICE void fetch_mirrored(DeviceView<float, 2> from, const Place& place) const {
    each_in_block([&](int slot, int row) {
      // A query that does not exist is a row of zeros, so any finite weight will do for it.
      const int query =
          simt::min(simt::max(place.first + row + slot - slots_ / 2, 0), place.length - 1);
      simt::copy_async(at(slot, row), from.address(slots_ - 1 - slot, query));
    });
  }

  constexpr float* at(int slot, int row) const { return cells_ + (slot * pitch + row); }
  constexpr bool has(int slot) const { return slot < slots_; }

 private:
  template <class Use>
  FASTTTS_DEVICE void each_in_block(Use use) const {
    FASTTTS_ROLLED
    for (int i = simt::thread_index(); i < slots_ * block_rows; i += block_threads)
      use(i / block_rows, i % block_rows);
  }

  float* cells_;
  int slots_;
  int row_;
  Span own_;
};

}  // namespace fasttts::detail::attention
