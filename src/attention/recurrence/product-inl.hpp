// One tile of a stage on the CPU. Included once for each SIMD target.
//
// A tile is four vectors wide: one for each gate, or with one gate four times as many units. Its
// packed weights are [depth,4 * lanes], and the tiles follow each other in memory.
#if defined(FASTTTS_RECURRENCE_PRODUCT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_RECURRENCE_PRODUCT_INL
#undef FASTTTS_RECURRENCE_PRODUCT_INL
#else
#define FASTTTS_RECURRENCE_PRODUCT_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <utility>

#include "attention/recurrence/stage.hpp"
#include "core/loops/row-inl.hpp"
#include "core/matrix.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::loops::HWY_NAMESPACE {

inline constexpr std::int64_t tile_width = std::int64_t{4} * lanes;

/// A block of sums is as many vectors as leave registers for the factors.
inline constexpr int items_in_registers = lanes == 16 ? 6 : 3;

/// So many rows of a tile's weights stay in the L1 cache while every item uses them.
inline constexpr int chunk_depth = 4096 / tile_width;

/// Moves through the next chunk of weights while this one is used. The weights are larger than the
/// caches, and without this only the first items of a chunk would wait for memory.
struct Lookahead {
  const float* chunk;
  std::int64_t offset;
  std::int64_t step;
};

/// sums[count,tile_width] += rows[count,depth] * weights[depth,tile_width]
template <int count>
HWY_INLINE void add_block(const float* rows, std::int64_t pitch, const float* weights,
                          std::int64_t depth, float* sums, Lookahead& ahead) {
  Vector held[count][4];
#pragma GCC unroll 24
  for (int i = 0; i < 4 * count; ++i) held[i / 4][i % 4] = hn::Load(floats, sums + i * lanes);
  for (std::int64_t k = 0; k < depth; ++k, weights += tile_width, ahead.offset += ahead.step) {
    prefetch(ahead.chunk, ahead.offset);
    Vector factors[count];
#pragma GCC unroll 6
    for (int row = 0; row < count; ++row) factors[row] = splat(rows[row * pitch + k]);
#pragma GCC unroll 4
    for (int part = 0; part < 4; ++part) {
      const Vector weight = hn::Load(floats, weights + part * lanes);
#pragma GCC unroll 6
      for (int row = 0; row < count; ++row)
        held[row][part] = hn::MulAdd(factors[row], weight, held[row][part]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < 4 * count; ++i) hn::Store(held[i / 4][i % 4], floats, sums + i * lanes);
}

/// The rows from `top`, in blocks of `count` and then in a smaller one.
template <int count>
HWY_INLINE void add_blocks(Matrix rows, std::int64_t top, const float* weights, float* sums,
                           Lookahead& ahead) {
  for (; top + count <= rows.extent(0); top += count) {
    add_block<count>(rows.address(top, 0), rows.stride(0), weights, rows.extent(1),
                     sums + top * tile_width, ahead);
  }
  if constexpr (count > 1) add_blocks<count - 1>(rows, top, weights, sums, ahead);
}

inline HWY_NOINLINE void add_product(Matrix rows, const float* weights, float* sums) {
  const std::int64_t depth = rows.extent(1);
  const std::int64_t step = ceil_div(tile_width, ceil_div(rows.extent(0), items_in_registers));
  for (std::int64_t first = 0; first < depth; first += chunk_depth) {
    const std::int64_t end = std::min(first + chunk_depth, depth);
    Lookahead ahead{weights, end * tile_width, step};
    add_blocks<items_in_registers>(rows.sliced(1, first, end), 0, weights + first * tile_width,
                                   sums, ahead);
  }
}

/// Up to a vector of one item's units.
struct Units {
  std::int64_t item;
  std::int64_t first;
  std::int64_t count;

  Real load(const RealInput<2, Host>& view) const {
    if (view.data() == nullptr) return 0;
    return view.visit([this](auto typed) {
      return Real(load_floats(typed.address(item, first), typed.stride(1), count));
    });
  }

  void store(const Real& values, const RealOutput<2, Host>& view) const {
    if (view.data() == nullptr) return;
    view.visit([&](auto typed) {
      store_floats(values.value, typed.address(item, first), typed.stride(1), count);
    });
  }
};

template <class Formula, std::size_t... gate, std::size_t... input>
HWY_INLINE void finish_units(const stages::Stage<Formula, Host>& stage, Units units,
                             const float* sums, std::index_sequence<gate...> /*gates*/,
                             std::index_sequence<input...> /*inputs*/) {
  const auto results = stage.formula(std::array{Real(hn::Load(floats, sums + gate * lanes))...},
                                     std::array{units.load(stage.inputs[input])...});
  for (int k = 0; k < Formula::outputs; ++k) units.store(results[k], stage.outputs[k]);
}

/// `rows` has the rows of each term as floats.
template <class Formula>
HWY_FLATTEN void run_tile(Target /*target*/, const stages::Stage<Formula, Host>& stage,
                          const std::array<Matrix, 2>& rows, std::int64_t tile) {
  constexpr int most_items = 48;
  constexpr std::int64_t tile_units = tile_width / Formula::gates;
  for (int top = 0; top < stage.batch; top += most_items) {
    const int items = std::min(most_items, stage.batch - top);
    HWY_ALIGN float sums[most_items * tile_width];
    std::fill_n(sums, items * tile_width, 0.0F);
    for (int k = 0; k < 2; ++k) {
      if (rows[k].data() == nullptr) continue;
      const stages::PackedWeights& weights = stage.terms[k].weights;
      add_product(rows[k].sliced(0, top, top + items),
                  weights.data + tile * weights.depth * tile_width, sums);
    }
    const std::int64_t first = tile * tile_units;
    const std::int64_t count = std::min(tile_units, stage.units - first);
    for (int item = 0; item < items; ++item) {
      for (std::int64_t unit = 0; unit < count; unit += lanes) {
        finish_units(stage, {top + item, first + unit, count - unit},
                     sums + item * tile_width + unit, std::make_index_sequence<Formula::gates>(),
                     std::make_index_sequence<Formula::inputs>());
      }
    }
  }
}

}  // namespace fasttts::detail::loops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
