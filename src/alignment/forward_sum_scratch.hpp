// What the CPU forward sum shares between its SIMD targets.
#pragma once

#include "core/matrix.hpp"
#include "core/scratch.hpp"

namespace fasttts::detail {

/// The matrices are [F + 1, T + 1], with the cell through which the path leaves.
struct ForwardSumScratch {
  Matrix cells;        ///< The scores, then their unscaled softmax, and then the gradient
  Matrix stay_shares;  ///< Of a token's probability, the share that was already on it
  Matrix move_shares;  ///< Of what arrives at a column, the share that left the token before
  Matrix states;       ///< Four rows of T + 1, with a vector to spare at each end
  float* softmax_scales;

  ForwardSumScratch(Carver& carver, const Shape<3>& shape)
      : cells(take_matrix(carver, shape[1] + 1, shape[2] + 1)),
        stay_shares(take_matrix(carver, shape[1] + 1, shape[2] + 1)),
        move_shares(take_matrix(carver, shape[1] + 1, shape[2] + 1)),
        states(take_matrix(carver, 4, shape[2] + 1 + 2 * max_lanes)),
        softmax_scales(carver.take<float>(shape[1] + 1)) {}

  float* state(int row) const { return states.address(row, max_lanes); }
};

}  // namespace fasttts::detail
