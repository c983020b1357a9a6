// The CPU's memory for a decoder step: the parameters, which all workers read, and each worker's
// own.
#pragma once

#include "attention/panels.hpp"
#include "fasttts/attention/detail/location.hpp"

namespace fasttts::detail::location {

using Problem = LocationProblem<Host>;

/// A block of tokens goes through every product while it is in the L1 cache. It is a whole number
/// of every target's register blocks.
inline constexpr int block_tokens = 24;

/// [rows,columns], in rows that can be used up to whole panels.
inline Matrix take_panels(Carver& carver, std::int64_t rows, int columns) {
  return take_matrix(carver, rows, padded_columns(columns)).sliced(1, 0, columns);
}

/// The parameters as the forward products want them. Their gradients have the same form.
struct Parameters {
  Matrix v;           ///< [1,A]
  Matrix projection;  ///< [C,A]
  Matrix filters;     ///< [H*K,C]

  Parameters(Carver& carver, const Problem& problem)
      : v(take_panels(carver, 1, problem.channels)),
        projection(take_panels(carver, problem.features, problem.channels)),
        filters(take_panels(carver, problem.histories * problem.width, problem.features)) {}

  /// [K,C]
  Matrix filters_of(const Problem& problem, int h) const {
    return filters.sliced(0, h * problem.width, (h + 1) * problem.width);
  }

  void pack(const Problem& problem) const {
    pack_panels(as_batch(problem.v), v);
    pack_panels(problem.projection.transposed(0, 1), projection);
    for (int h = 0; h < problem.histories; ++h) {
      pack_panels(problem.filters.transposed(0, 1)[h].transposed(0, 1), filters_of(problem, h));
    }
  }
};

struct Scratch {
  Matrix query;     ///< [1,A]
  Matrix history;   ///< [H,T + K - 1], with K / 2 zeros on each side of the item
  Matrix features;  ///< [block_tokens,C]
  Matrix tanhs;     ///< [block_tokens,A]
  Matrix tokens;    ///< [1,T]: the energies and then the weights, or their gradients
  Matrix context;   ///< [1,M], or its gradient

  Scratch(Carver& carver, const Problem& problem)
      : query(take_panels(carver, 1, problem.channels)),
        history(take_panels(carver, problem.histories, problem.tokens + problem.width)),
        features(take_panels(carver, block_tokens, problem.features)),
        tanhs(take_panels(carver, block_tokens, problem.channels)),
        tokens(take_panels(carver, 1, problem.tokens)),
        context(take_panels(carver, 1, problem.memory_channels)) {}
};

struct Item {
  const Problem& problem;
  const Parameters& parameters;
  std::int64_t index;
  int length = usable_length(length_of(problem.lengths, index, problem.tokens), problem.tokens);

  /// This item's [1,columns] of a [B,columns] view.
  template <class Tensor>
  Tensor row_of(const Tensor& tensor) const {
    return tensor.sliced(0, index, index + 1);
  }

  void pack(const Scratch& scratch) const {
    pack_panels(row_of(problem.query), scratch.query);
    if (problem.histories == 0) return;
    fill(scratch.history, 0);
    convert(problem.history[index].sliced(1, 0, length),
            scratch.history.sliced(1, problem.width / 2, scratch.history.extent(1)));
  }

  /// [count,K]: one history around each token from `first`. Its rows overlap.
  HostView<const float, 2> patches(const Scratch& scratch, int h, int first, int count) const {
    return {scratch.history.address(h, first), {count, problem.width}, {1, 1}};
  }
};

}  // namespace fasttts::detail::location
