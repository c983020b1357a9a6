// What both passes do to a block of scores. Included once for each SIMD target.
#if defined(FASTTTS_ATTENTION_SCORES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_ATTENTION_SCORES_INL
#undef FASTTTS_ATTENTION_SCORES_INL
#else
#define FASTTTS_ATTENTION_SCORES_INL
#endif

#include <hwy/highway.h>

#include <cmath>

#include "attention/head.hpp"
#include "core/exp2-inl.hpp"
#include "core/product-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// A block of keys against a group of queries. Matrices of its cells are [keys,queries], and those
/// of its band are [slots,queries].
class ScoreBlock {
 public:
  ScoreBlock(const AttentionHead& head, const ScoringScratch& scratch, Span keys, Span queries)
      : head_(head), scratch_(scratch), keys_(keys), queries_(queries) {
    if (head.problem.dropout.is_on()) draw();
  }

  /// The queries, and the padding that products and vectors reach.
  int columns() const { return round_up(queries_.size(), panel_width); }
  Matrix cells_in(Matrix room) const { return corner(room, keys_.size(), queries_.size()); }

  bool meets_band() const {
    const int window = head_.problem.window();
    return head_.problem.slots > 0 && Reach{window, window}.has_any(queries_, keys_);
  }

  /// cells[j,i] = (rows[j] + table[j - i]) . columns[i], for `columns` [d,queries].
  void dots(ConstMatrix rows, Matrix table, Matrix columns, Matrix cells, Lookahead ahead) const {
    multiply(rows.sliced(0, 0, keys_.size()), columns, cells, Product::sets, ahead);
    if (!meets_band()) return;
    multiply(table, columns, scratch_.band, Product::sets);
    each_in_band(
        [&](int slot, int key, int query) { cells(key, query) += scratch_.band(slot, query); });
  }

  /// The band of `cells`, with zeros for what lies outside this block. It lasts until the next
  /// call.
  Matrix band_of(Matrix cells) const {
    fill(scratch_.band, 0);
    each_in_band(
        [&](int slot, int key, int query) { scratch_.band(slot, query) = cells(key, query); });
    return scratch_.band.sliced(1, 0, queries_.size());
  }

  /// Adds the proximal bias, and minus infinity for keys out of reach. Both depend on distance
  /// alone.
  void bias_and_mask(Matrix scores) const {
    const AttentionProblem<Host>& problem = head_.problem;
    if (!problem.proximal_bias && problem.reach.has_all(queries_, keys_)) return;
    for (int i = 0; i < keys_.size() + columns(); ++i) {
      const int distance = keys_.end - 1 - queries_.begin - i;
      const float bias = problem.proximal_bias ? -std::log2(1.0F + std::abs(distance)) : 0;
      scratch_.biases[i] =
          problem.reach.has(distance) ? bias / problem.to_exponent : minus_infinity;
    }
    for (int key = 0; key < keys_.size(); ++key) {
      const float* biases = scratch_.biases + (keys_.size() - 1 - key);
      float* row = scores.address(key, 0);
      for (int query = 0; query < columns(); query += lanes)
        store_floats(hn::Add(load_floats(row + query), load_floats(biases + query)), row + query);
    }
  }

  /// The dropout mask of one key, for a vector of queries.
  HWY_INLINE auto kept(int key, int query) const {
    const std::uint32_t* words =
        scratch_.kept + (key / 16 * 4 + key % 8 / 2) * group_queries + query;
    const auto bits = hn::BitCast(ints, hn::Load(hn::RebindToUnsigned<Floats>(), words));
    return hn::RebindMask(floats,
                          hn::TestBit(bits, hn::Set(ints, 1 << (key / 8 % 2 * 4 + key % 2))));
  }

 private:
  /// Each draw serves two queries, and is stored for both with that query's bits in one place.
  void draw() const {
    const AttentionProblem<Host>& problem = head_.problem;
    const std::int64_t seed =
        problem.dropout_seed.visit([](auto view) -> std::int64_t { return view(0); });
    const DropoutMask mask{item_key(seed, 0), static_cast<std::uint32_t>(head_.item),
                           static_cast<std::uint32_t>(head_.head), problem.dropout.threshold};
    const auto first_row = static_cast<std::uint32_t>(queries_.begin / 2);
    for (int column = 0; column < ceil_div(keys_.size(), 16) * 4; ++column) {
      std::uint32_t drawn[group_queries / 2];
#pragma GCC unroll 1  // Left as a loop, it is vectorised.
      for (std::uint32_t row = 0; row < group_queries / 2; ++row)
        drawn[row] = mask.kept(first_row + row, keys_.begin / 4 + column);
      std::uint32_t* words = scratch_.kept + column * group_queries;
      for (int square = 0; square < group_queries / 16; ++square) {
        for (int row = 0; row < 8; ++row) {
          words[16 * square + row] = drawn[8 * square + row];
          words[16 * square + 8 + row] = drawn[8 * square + row] >> 2;
        }
      }
    }
  }

  /// Calls `use(slot, key, query)`, counting both tokens from the block's first.
  template <class Use>
  void each_in_band(Use use) const {
    for (int slot = 0; slot < head_.problem.slots; ++slot) {
      const int shift = queries_.begin - keys_.begin + slot - head_.problem.window();
      const int end = std::min(queries_.size(), keys_.size() - shift);
      for (int query = std::max(0, -shift); query < end; ++query) use(slot, query + shift, query);
    }
  }

  const AttentionHead& head_;
  const ScoringScratch& scratch_;
  Span keys_;
  Span queries_;
};

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
