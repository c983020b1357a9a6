// What the kernels of Transformer-XL's attention are given.
#pragma once

#include "attention/pack.cuh"
#include "fasttts/attention/detail/xl.hpp"

namespace fasttts::detail::attention {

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
