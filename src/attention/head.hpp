// One head of one item on the CPU: how it is cut up, and how its rows reach scratch memory.
//
// Scores are held as [keys,queries], so that each lane has a query and the softmax never looks
// across a vector.
#pragma once

#include <algorithm>

#include "attention/panels.hpp"
#include "core/lookahead.hpp"
#include "fasttts/attention/detail/problem.hpp"

namespace fasttts::detail {

/// A block of keys or queries stays in the L2 cache while the loop runs over the others. Scores are
/// computed for a block of keys and a group of queries. Each is a whole number of dropout squares.
inline constexpr int block_tokens = 256;
inline constexpr int group_queries = 64;

/// Calls `use(part)` for the parts of `all` that lie between multiples of `size`.
template <class Use>
void each_part(Span all, int size, Use use) {
  for (int begin = round_down(all.begin, size); begin < all.end; begin += size)
    use(Span{begin, std::min(begin + size, all.end)});
}

constexpr Span next_group(Span group) { return {group.end, group.end + group_queries}; }

/// The scratch of both passes.
struct ScoringScratch {
  Matrix keys;        ///< [most_keys,d]
  Matrix scores;      ///< [most_keys,group_queries]
  Matrix rel_keys;    ///< [slots,d]
  Matrix rel_values;  ///< [slots,d]
  Matrix band;        ///< [slots,group_queries]
  float* biases;      ///< For each distance in a block of scores
  std::uint32_t* kept;

  ScoringScratch(Carver& carver, const AttentionProblem<Host>& problem,
                 int most_keys = block_tokens)
      : keys(take_matrix(carver, most_keys, problem.channels)),
        scores(take_matrix(carver, most_keys, group_queries)),
        rel_keys(take_matrix(carver, problem.slots, problem.channels)),
        rel_values(take_matrix(carver, problem.slots, problem.channels)),
        band(take_matrix(carver, problem.slots, group_queries)),
        biases(carver.take<float>(most_keys + group_queries)),
        kept(carver.take<std::uint32_t>(most_keys / 4 * group_queries)) {}
};

struct AttentionHead {
  const AttentionProblem<Host>& problem;
  std::int64_t index;  ///< item * H + head
  std::int64_t item = index / problem.heads;
  std::int64_t head = index % problem.heads;
  int length = problem.usable(length_of(problem.lengths, item, problem.tokens));

  /// Some tokens of a [B,H,T,d] view.
  template <class Tensor>
  auto rows(const Tensor& tensor, Span tokens) const {
    return tensor[item][head].sliced(0, tokens.begin, tokens.end);
  }

  /// The same, for a product to prefetch. It leaves out padding, and the view may be absent.
  template <class Tensor>
  Lookahead ahead(const Tensor& tensor, Span tokens) const {
    if (tensor.data() == nullptr || tokens.begin >= length) return {};
    return Lookahead(rows(tensor, {tokens.begin, std::min(tokens.end, length)}));
  }

  /// The block of tokens after `block`. After the last, a worker most likely takes the next head.
  Lookahead block_after(const RealInput<4, Host>& tensor, Span block) const {
    if (block.end < length) return ahead(tensor, {block.end, block.end + block_tokens});
    if (index + 1 == problem.batch * problem.heads) return {};
    return AttentionHead{problem, index + 1}.ahead(tensor, {0, block_tokens});
  }

  /// [d + 2,T]: the output, the maxima, and the logarithms of the sums. Unused rows may follow.
  template <class Float>
  HostView<Float, 2> saved(Float* all) const {
    const Shape<2> shape{saved_per_token(problem.channels), problem.tokens};
    return {all + index * shape[0] * shape[1], shape};
  }

  /// Returns the part of `room` that has the table. One that is absent is zero.
  Matrix table(const RealInput<3, Host>& from, Matrix room) const {
    const Matrix to = corner(room, problem.slots, problem.channels);
    from.data() != nullptr ? convert(from[from.extent(0) > 1 ? head : 0], to) : fill(to, 0);
    return to;
  }
};

}  // namespace fasttts::detail
