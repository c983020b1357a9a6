// A stage of a decoder step: products of a few rows with weights that every step shares, and a
// formula that turns each unit's sums into results. On a GPU it is one launch.
#pragma once

#include <array>
#include <cstdint>

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/detail/carver.hpp"

namespace fasttts::detail::stages {

/// Room for a matrix [gates * units, depth], in the layout that a back end's products want.
struct PackedWeights {
  float* data = nullptr;
  int gates = 0;
  int units = 0;
  int depth = 0;

  /// No back end pads either axis beyond a multiple of 64.
  static PackedWeights take(Carver& carver, int gates, int units, int depth) {
    const std::int64_t size = std::int64_t{gates} * round_up(units, 64) * round_up(depth, 64);
    return {carver.take<float>(size), gates, units, depth};
  }
};

/// rows [B,depth] * the transposed weights. If the rows are absent it is zero.
template <class Space>
struct Term {
  RealInput<2, Space> rows;
  PackedWeights weights;
};

/// For each of [B,units], `formula(sums, values)` is given the sum of the terms for each of its
/// `Formula::gates`, which is 1 or 4, and the value of each input. It returns one for each output.
/// An absent input is zero, and an absent output is not written. An output may also be an input.
template <class Formula, class Space>
struct Stage {
  Formula formula;
  int batch;
  int units;
  std::array<Term<Space>, 2> terms;
  std::array<RealInput<2, Space>, Formula::inputs> inputs;
  std::array<RealOutput<2, Space>, Formula::outputs> outputs;
};

}  // namespace fasttts::detail::stages
