// What the three attention kernels are given, and which part of it is a block's.
#pragma once

#include "attention/tiles.cuh"
#include "core/lengths.cuh"
#include "fasttts/attention/detail/problem.hpp"

namespace fasttts::detail::attention {

using Problem = AttentionProblem<Device>;

constexpr int tiles_of(int tokens) { return ceil_div(tokens, block_rows); }
constexpr int table_rows(const Problem& problem) { return round_up(problem.slots, 16); }

FASTTTS_DEVICE int length_of(const Problem& problem, std::int64_t item) {
  return problem.usable(detail::length_of(problem.lengths, item, problem.tokens));
}

/// A tile in shared memory gets its rows of padding as it is fetched. Any other needs them packed,
/// up to a whole tile.
template <class Tile>
inline constexpr int packing_granule = Tile::pitch == 0 ? block_rows : 1;

/// Some tokens of one head of one item, and some of their channels.
struct Place {
  int item;
  int head;
  int matrix;  ///< item * H + head
  int length;
  int first;     ///< The block's first token
  int warp_row;  ///< The warp's first, counted from that
  int first_channel;

  constexpr bool is_padding() const { return first >= length; }

  /// A warp that has only padding still fetches and meets the barriers, but multiplies nothing.
  constexpr bool warp_has_tokens() const { return first + warp_row < length; }
  constexpr Span of_block() const { return {first, first + block_rows}; }
  constexpr Span of_warp() const { return {first + warp_row, first + warp_row + warp_rows}; }

  /// A large head's channels are sliced among blocks. Only the first slice's block writes the
  /// results that do not depend on the channel.
  constexpr bool is_first_slice() const { return first_channel == 0; }
};

/// Each is [B,H,rows,depth], as `Rows` needs it. The tables have a stride of 0 for the items.
template <class T>
struct Operands {
  DeviceView<const T, 4> queries;
  DeviceView<const T, 4> keys;
  DeviceView<const T, 4> values;
  DeviceView<const T, 4> gradient;
  DeviceView<const T, 4> rel_keys;
  DeviceView<const T, 4> rel_values;
};

/// What the forward kernel keeps for the backward ones.
template <class Float>
struct Saved {
  DeviceView<Float, 3> output;   ///< [B*H,T,saved_pitch]
  DeviceView<Float, 3> softmax;  ///< [B*H,T,2]: the maximum, and the logarithm of the sum

  Saved(const Problem& problem, Float* data) {
    if (data == nullptr) return;
    output = {data, {problem.batch * problem.heads, problem.tokens, saved_pitch(problem.channels)}};
    softmax = {data + output.size(), {output.extent(0), problem.tokens, 2}};
  }
};

/// What passes from one backward kernel to the next. T is padded to whole tiles.
struct BackwardBuffers {
  DeviceView<float, 3> statistics;  ///< [B*H,3,T]: the maximum, log_sum, and gradient . output
  DeviceView<float, 4> bands;       ///< [B*H,2,slots,T]: the scores' gradients, and the weights
  DeviceView<float, 5> tables;      ///< [B*H,tiles,2,slots,depth]: each tile's partial gradient
};

template <class Tile>
struct Job {
  using T = typename Tile::Element;

  Problem problem;
  Operands<T> operands;
  int depth;

  constexpr int slices() const { return Tile::pitch == 0 ? depth / Tile::width : 1; }
  constexpr std::int64_t blocks() const {
    return problem.batch * problem.heads * tiles_of(problem.tokens) * slices();
  }

  /// Blocks that read the same keys are neighbours, so that they share them in the L2 cache. A
  /// kernel that is short of registers calls this again after its main loop, in place of keeping
  /// the result.
  FASTTTS_DEVICE Place place() const { return place_of(simt::opaque(simt::block_index())); }

  FASTTTS_DEVICE Place place_of(int block) const {
    const int tile = block / slices();
    const int matrix = tile / tiles_of(problem.tokens);
    const int item = matrix / problem.heads;
    return {item,
            matrix % problem.heads,
            matrix,
            length_of(problem, item),
            tile % tiles_of(problem.tokens) * block_rows,
            simt::warp_index() * warp_rows,
            block % slices() * Tile::width};
  }

  constexpr Rows<T> tokens(const DeviceView<const T, 4>& view, const Place& place) const {
    return {view.address(place.item, place.head, 0, 0), view.stride(2), place.length, depth,
            place.first_channel};
  }

  constexpr bool has_tables() const { return problem.slots > 0; }

  /// With no tables it fetches nothing.
  FASTTTS_DEVICE Tile fetch_table(T* buffer, const DeviceView<const T, 4>& table,
                                  const Place& place) const {
    Rows<T> rows = tokens(table, place);
    rows.count = problem.slots;
    return Tile::fetch(buffer, rows, table_rows(problem));
  }
};

/// The block's steps through the other tokens: those in `reach` of its own.
template <int step>
constexpr Span steps_of(const Place& place, Reach reach) {
  const Span others = reach.of(place.of_block(), place.length);
  return {round_down(others.begin, step), others.end};
}

template <class Tile>
simt::SharedArray<typename Tile::Element> take_tile(simt::SharedLayout& shared, int rows) {
  return shared.take<typename Tile::Element>(rows * Tile::pitch);
}

}  // namespace fasttts::detail::attention
