// What the kernels of Transformer-XL's attention are given.
#pragma once

#include "attention/pack.cuh"
#include "fasttts/attention/detail/xl.hpp"

namespace fasttts::detail::attention {

FASTTTS_DEVICE float load_real(const RealInput<2, Device>& view, int row, int column) {
  return view.visit(
      [=](auto typed) { return simt::to_float(simt::load(typed.address(row, column))); });
}

FASTTTS_DEVICE bool is_shown(const RealInput<2, Device>& key_mask, int item, int key) {
  return key_mask.data() == nullptr || load_real(key_mask, item, key) != 0;
}

/// Packing adds a bias to the queries, zeroes hidden keys and values, and pads the table.
struct XlChange {
  RealInput<2, Device> bias{};
  RealInput<2, Device> key_mask{};
  int margin = 0;

  template <int size>
  FASTTTS_DEVICE void apply(float (&values)[size], const PackedRun& run) const {
    if (bias.data() != nullptr) {
      const int own = round_down(run.channel, simt::warp_size) + simt::lane_index();
      const float held = own < bias.extent(1) ? load_real(bias, run.head, own) : 0;
      FASTTTS_UNROLL
      for (int i = 0; i < size; ++i)
        values[i] += simt::shuffle(held, run.channel % simt::warp_size + i);
    }
    const bool shown = run.exists && is_shown(key_mask, run.item, run.row);
    FASTTTS_UNROLL
    for (int i = 0; i < size; ++i) values[i] = shown ? values[i] : 0;
  }
};

/// An item whose keys are all hidden counts as having no tokens.
struct XlPlace : Place {
  int keys;  ///< One more than the last that is visible
};

/// The operands' `queries` have the content's bias, and their `rel_keys` are the padded table.
template <class Tile>
struct XlJob : Job<Tile> {
  using T = typename Tile::Element;

  DeviceView<const T, 4> position_queries;
  RealInput<2, Device> key_mask;
  int padded_tokens;

  /// Each warp looks for the last visible key, from the end of the item.
  FASTTTS_DEVICE XlPlace with_keys(Place place) const {
    int keys = key_mask.data() == nullptr ? place.length : 0;
    for (int end = place.length; keys == 0 && end > 0; end -= simt::warp_size) {
      const int key = end - 1 - simt::lane_index();
      keys = warp_reduce(key >= 0 && is_shown(key_mask, place.item, key) ? key + 1 : 0,
                         [](int a, int b) { return simt::max(a, b); });
    }
    place.length = keys > 0 ? place.length : 0;
    return {place, keys};
  }

  constexpr int table_row(int query, int key) const { return padded_tokens - 1 + key - query; }

  constexpr Rows<T> table(const Place& place) const {
    Rows<T> rows = this->tokens(this->operands.rel_keys, place);
    rows.count = 2 * padded_tokens;
    return rows;
  }
};

/// Where a key's cell is in a row of the backward kernels' arrays. Of each 16 keys, the four that
/// one lane holds are neighbours, so that a quad's accesses fill whole sectors.
constexpr int place_of_key(int key) { return (key & ~14) | (key & 6) << 1 | (key & 8) >> 2; }

/// What passes between the backward kernels. T is padded to whole tiles. Only the cells of an
/// item's own queries, up to its last visible key, are written and read.
template <class T>
struct XlBuffers {
  DeviceView<T, 3> weights;     ///< [B*H,T,T]: before dropout, and negated if dropped
  DeviceView<T, 3> grads;       ///< [B*H,T,T]: of the scores, without the scale
  DeviceView<float, 4> table;   ///< [B,H,2T,depth]: each item's partial gradient
  DeviceView<float, 4> biases;  ///< [B*T/16,H,2,depth]: each warp's
};

}  // namespace fasttts::detail::attention
