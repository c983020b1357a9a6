// Transformer-XL's scores for one head of one item. Included once for each SIMD target.
//
// The positions' term is a product of a strip of queries with the table, as [queries,table rows].
// A query's keys are consecutive rows, one earlier than those of the query before. So a view whose
// rows are one element closer shows the strip as [queries,keys].
#if defined(FASTTTS_ATTENTION_XL_SCORES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_ATTENTION_XL_SCORES_INL
#undef FASTTTS_ATTENTION_XL_SCORES_INL
#else
#define FASTTTS_ATTENTION_XL_SCORES_INL
#endif

#include <hwy/highway.h>

#include "attention/softmax-inl.hpp"
#include "attention/xl/scratch.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// sum = a + b, for rows that are padded to whole panels.
inline void add_rows(const float* a, const float* b, float* sum, std::int64_t size) {
  for (std::int64_t i = 0; i < size; i += lanes)
    store_floats(hn::Add(load_floats(a + i), load_floats(b + i)), sum + i);
}

/// Some queries against a block of keys.
struct Strip {
  Span queries;
  Span rows;      ///< Of the table
  Matrix by_row;  ///< [queries,rows]
  Matrix by_key;  ///< [queries,keys], in the same memory
  Matrix cells;   ///< [queries,keys], in the block's memory
  Matrix biased;  ///< [queries,d]
};

class XlScores {
 public:
  XlScores(const XlProblem<Host>& problem, const AttentionHead& head, const XlTables& tables,
           const XlScratch& scratch)
      : problem_(problem), head_(head), table_(tables.columns(head.head)), scratch_(scratch) {
    fill(scratch.biases, 0);
    int row = 0;
    for (const auto& bias : {problem.content_bias, problem.position_bias}) {
      if (bias.data() != nullptr)
        convert(bias.sliced(0, head.head, head.head + 1), scratch.biases.sliced(0, row, row + 1));
      ++row;
    }
  }

  /// From the first key to the last that is visible.
  Span keys() const {
    int end = head_.length;
    while (end > 0 && is_hidden(end - 1)) --end;
    return {0, end};
  }

  /// Zeroes the hidden rows of a copy of these keys or of their values, and returns it.
  Matrix cleaned(Matrix rows, Span keys) const {
    fill_hidden(rows, keys, 0);
    return rows;
  }

  /// Adds both biases to at most a block of queries. Returns those for the content, as [queries,d].
  Matrix take_queries(Span queries) {
    first_query_ = queries.begin;
    const Matrix content = pack_panels(head_.rows(problem_.queries, queries), scratch_.content);
    const int width = padded_columns(problem_.channels);
    for (int i = 0; i < queries.size(); ++i) {
      float* row = content.address(i, 0);
      add_rows(row, scratch_.biases.address(1, 0), scratch_.position.address(i, 0), width);
      add_rows(row, scratch_.biases.address(0, 0), row, width);
    }
    return content;
  }

  /// Fills `cells` [keys,group], for a group of the queries that were last taken. `columns`
  /// [d,group] has them with the content's bias.
  void score(Span keys, Span group, Matrix key_rows, Matrix columns, Matrix cells) const {
    // The product below adds to whole panels.
    const Shape<2> overhang{keys.size(), padded_columns(group.size()) - group.size()};
    fill(Matrix(cells.data() + group.size(), overhang, cells.strides()), 0);
    each_strip(keys, group, cells, [&](const Strip& strip) {
      multiply(strip.biased, table_.sliced(1, strip.rows.begin, strip.rows.end), strip.by_row,
               Product::sets);
      convert(strip.by_key, strip.cells);
    });
    multiply(key_rows, columns, cells, Product::adds);
    fill_hidden(cells, keys, minus_infinity);
  }

  template <class Use>
  void each_strip(Span keys, Span group, Matrix cells, Use use) const {
    const Matrix room = scratch_.strip;
    each_part(group, strip_queries, [&](Span part) {
      const int first = problem_.table_row(part.begin + strip_queries - 1, keys.begin);
      const Span rows{first, first + keys.size() + strip_queries - 1};
      use(Strip{part, rows, corner(room, part.size(), rows.size()),
                Matrix(room.data() + strip_queries - 1, {part.size(), keys.size()},
                       {room.stride(0) - 1, 1}),
                cells.sliced(1, part.begin - group.begin, part.end - group.begin).transposed(0, 1),
                scratch_.position.sliced(0, part.begin - first_query_, part.end - first_query_)
                    .sliced(1, 0, problem_.channels)});
    });
  }

 private:
  bool is_hidden(int key) const {
    return problem_.key_mask.data() != nullptr && problem_.key_mask.visit([&](auto mask) {
      return static_cast<float>(mask(head_.item, key)) == 0;
    });
  }

  void fill_hidden(Matrix rows, Span keys, float value) const {
    for (int i = 0; i < keys.size(); ++i) {
      if (is_hidden(keys.begin + i)) fill(rows.sliced(0, i, i + 1), value);
    }
  }

  const XlProblem<Host>& problem_;
  const AttentionHead& head_;
  Matrix table_;
  const XlScratch& scratch_;
  int first_query_ = 0;
};

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
