// What the CPU Gaussian scores share between their SIMD targets.
#pragma once

#include <algorithm>
#include <cstdint>

#include "alignment/search_scratch.hpp"
#include "core/matrix.hpp"
#include "fasttts/alignment/detail/gaussian.hpp"

namespace fasttts::detail {

inline constexpr int max_panel_width = 2 * max_lanes;

struct ScoreScratch {
  float* tokens;  ///< Every token's column, in panels
  float* frames;  ///< The columns of one vector of frames
  Matrix scores;  ///< A block of rows
  Matrix prior;   ///< The same rows of the prior

  ScoreScratch(Carver& carver, const GaussianProblem<Host>& problem) {
    const std::int64_t width = round_up(problem.ragged.tokens(), max_panel_width);
    tokens = carver.take<float>(width * problem.depth());
    frames = carver.take<float>(std::int64_t{max_lanes} * problem.depth());
    scores = take_matrix(carver, max_lanes, width);
    prior = take_matrix(carver, max_lanes, width);
  }
};

struct ScoreSearchScratch {
  ScoreScratch score;
  SearchScratch search;

  ScoreSearchScratch(Carver& carver, const GaussianProblem<Host>& problem)
      : score(carver, problem), search(carver, problem.ragged.shape) {}
};

/// A gradient is taken for a panel of frames at a time, against all tokens, or the other way round.
struct GradientScratch {
  Matrix others;  ///< [depth, the other side's positions]: their columns
  float* panel;   ///< [the other side's positions, panel]: the gradient of the scores
  float* sums;    ///< [depth, panel]: the product of those two
  float* inputs;  ///< [2 C, panel]

  GradientScratch(Carver& carver, const GaussianProblem<Host>& problem) {
    const std::int64_t rows = problem.depth() + max_lanes;  // The last block of rows runs over.
    const std::int64_t positions = std::max(problem.ragged.frames(), problem.ragged.tokens());
    others = take_matrix(carver, rows, positions);
    panel = carver.take<float>(positions * max_panel_width);
    sums = carver.take<float>(rows * max_panel_width);
    inputs = carver.take<float>(std::int64_t{2} * problem.channels() * max_panel_width);
  }
};

}  // namespace fasttts::detail
