// The memory of Transformer-XL's attention on the CPU.
#pragma once

#include "attention/scratch.hpp"
#include "fasttts/attention/detail/xl.hpp"

namespace fasttts::detail {

/// The positions' products take this many queries at a time. Each query needs other rows of the
/// table, so a taller strip would compute more cells that it does not use.
inline constexpr int strip_queries = 16;

/// Each block of keys costs every strip some unused cells, however few keys it has. So the last
/// block takes a short remainder too.
inline constexpr int most_xl_keys = block_tokens + 64;

template <class Use>
void each_key_block(Span keys, Use use) {
  for (; keys.size() > most_xl_keys; keys.begin += block_tokens)
    use(Span{keys.begin, keys.begin + block_tokens});
  if (keys.size() > 0) use(keys);
}

/// What both passes add to the scratch of plain attention.
struct XlScratch {
  Matrix biases;    ///< [2,d]: for the content, and for the positions
  Matrix content;   ///< [block_tokens,d]: the queries with the first bias
  Matrix position;  ///< The same, with the second
  Matrix strip;     ///< [strip_queries,most_xl_keys + strip_queries]

  XlScratch(Carver& carver, int channels)
      : biases(take_matrix(carver, 2, padded_columns(channels))),
        content(take_matrix(carver, block_tokens, padded_columns(channels))),
        position(take_matrix(carver, block_tokens, padded_columns(channels))),
        strip(take_matrix(carver, strip_queries, padded_columns(most_xl_keys + strip_queries))) {}
};

struct XlForwardScratch : AttendScratch {
  XlScratch xl;

  XlForwardScratch(Carver& carver, const AttentionProblem<Host>& problem)
      : AttendScratch(carver, problem, most_xl_keys), xl(carver, problem.channels) {}
};

struct XlBackwardScratch : ScoringScratch {
  XlScratch xl;
  Matrix queries;  ///< [d,group_queries]
  GroupScratch gradient;
  Matrix saved;     ///< [d + 2,group_queries]
  Matrix grads;     ///< [most_xl_keys,group_queries]
  Matrix key_rows;  ///< [most_xl_keys,d], as are the next three
  Matrix values;
  Matrix grad_keys;
  Matrix grad_values;
  Matrix grad_content;  ///< [T,d], as is the next: the two terms of the queries' gradient
  Matrix grad_position;

  XlBackwardScratch(Carver& carver, const AttentionProblem<Host>& problem)
      : ScoringScratch(carver, problem, most_xl_keys),
        xl(carver, problem.channels),
        queries(take_matrix(carver, problem.channels, group_queries)),
        gradient(carver, problem.channels),
        saved(take_matrix(carver, problem.channels + 2, group_queries)),
        grads(take_matrix(carver, most_xl_keys, group_queries)),
        key_rows(take_matrix(carver, most_xl_keys, padded_columns(problem.channels))),
        values(take_matrix(carver, most_xl_keys, problem.channels)),
        grad_keys(take_matrix(carver, most_xl_keys, padded_columns(problem.channels))),
        grad_values(take_matrix(carver, most_xl_keys, padded_columns(problem.channels))),
        grad_content(take_matrix(carver, problem.tokens, padded_columns(problem.channels))),
        grad_position(take_matrix(carver, problem.tokens, padded_columns(problem.channels))) {}
};

/// Each head's table as floats, which all workers read.
class XlTables {
 public:
  /// Only the backward pass needs `rows`.
  XlTables(Carver& carver, const XlProblem<Host>& problem, bool has_rows)
      : problem_(problem),
        size_(2 * problem.padded_tokens()),
        columns_(take_matrix(carver, std::int64_t{problem.heads} * problem.channels, size_)),
        rows_(take_matrix(carver, has_rows ? std::int64_t{problem.heads} * size_ : 0,
                          padded_columns(problem.channels))) {}

  void pack() const {
    for (int head = 0; head < problem_.heads && size_ > 0; ++head) {
      const auto put = [&](Matrix table) {
        fill(table, 0);
        convert(problem_.positions[head], table.sliced(0, problem_.margin(), size_));
      };
      put(columns(head).transposed(0, 1));
      if (rows_.extent(0) > 0) put(rows(head));
    }
  }

  Matrix columns(std::int64_t head) const {
    return columns_.sliced(0, head * problem_.channels, (head + 1) * problem_.channels);
  }
  Matrix rows(std::int64_t head) const {
    return rows_.sliced(0, head * size_, (head + 1) * size_)
        .sliced(1, 0, padded_columns(problem_.channels));
  }

 private:
  const XlProblem<Host>& problem_;
  int size_;
  Matrix columns_;
  Matrix rows_;
};

}  // namespace fasttts::detail
