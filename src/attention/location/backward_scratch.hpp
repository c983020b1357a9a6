// What the backward pass needs beyond the forward pass's memory.
#pragma once

#include "attention/location/scratch.hpp"

namespace fasttts::detail::location {

/// The memory that all workers share.
struct BackwardShared {
  Parameters parameters;
  Matrix projection;  ///< [A,C]
  Matrix filters;     ///< [H*C,K]

  /// A `Parameters` in each row: each item's partial gradients, and in the last row their sum. So
  /// the order of the sum does not depend on the threads.
  HostView<float, 2> partials;

  BackwardShared(Carver& carver, const Problem& problem)
      : parameters(carver, problem),
        projection(take_panels(carver, problem.channels, problem.features)),
        filters(take_panels(carver, problem.histories * problem.features, problem.width)),
        partials(take_array<float, 2, Host>(
            carver, {problem.batch + 1, scratch_bytes<Parameters>(problem) / 4})) {}

  /// [C,K]
  Matrix filters_of(const Problem& problem, int h) const {
    return filters.sliced(0, h * problem.features, (h + 1) * problem.features);
  }

  Parameters zeroed_partial(const Problem& problem, std::int64_t index) const {
    fill(partials.sliced(0, index, index + 1), 0);
    Carver carver(reinterpret_cast<std::byte*>(partials.address(index, 0)));
    return {carver, problem};
  }

  void pack(const Problem& problem) const {
    parameters.pack(problem);
    if (problem.features > 0) pack_panels(problem.projection, projection);
    for (int h = 0; h < problem.histories; ++h)
      pack_panels(problem.filters.transposed(0, 1)[h], filters_of(problem, h));
  }
};

struct BackwardScratch : Scratch {
  Matrix grad_query;     ///< [1,A]
  Matrix grad_features;  ///< [block_tokens,C]
  Matrix grad_history;   ///< As `history`, with room for a last vector

  /// [block_tokens,K], with at least a vector of zeros on each side.
  Matrix padded_patches;

  BackwardScratch(Carver& carver, const Problem& problem)
      : Scratch(carver, problem),
        grad_query(take_panels(carver, 1, problem.channels)),
        grad_features(take_panels(carver, block_tokens, problem.features)),
        grad_history(
            take_panels(carver, problem.histories, problem.tokens + problem.width + max_lanes)),
        padded_patches(
            take_panels(carver, block_tokens, padded_columns(problem.width) + 2 * max_lanes)) {}
};

}  // namespace fasttts::detail::location
