// Small operations on the shared loops, which between them use all that the loops supply.
#pragma once

#include <fasttts/core.hpp>
#include <vector>

#include "core/loops/operands.hpp"

namespace test {

/// Elementwise: (a, b) -> (a * b, |a - b|).
template <class Where>
using PairList = std::vector<fasttts::detail::loops::Operands<2, 2, fasttts::SpaceOf<Where>>>;

template <class Where>
std::int64_t compare_workspace_bytes(Where where, const PairList<Where>& list);

template <class Where>
void compare(Where where, const PairList<Where>& list,
             fasttts::Workspace<fasttts::SpaceOf<Where>> workspace);

/// Row-wise: (x, weight) -> (weight * (x - mean) / deviation, mean, deviation). One is added to the
/// variance.
template <class Where>
void normalize(Where where,
               const fasttts::detail::loops::Operands<2, 3, fasttts::SpaceOf<Where>>& operands);

/// Elementwise: (a, b) -> one of the functions of `Real`.
enum class Function { exp, log, log1p, softplus, erf, rsqrt, min, max, comparisons };

template <class Where>
using Pass = fasttts::detail::loops::Operands<2, 2, fasttts::SpaceOf<Where>>;

template <class Where>
void evaluate(Where where, Function function, const Pass<Where>& operands);

/// (a, b) -> (a * first factor, b * second factor), or if `is_row_wise`, (a * first factor, the
/// row's sum of b * second factor).
template <class Where>
void drop(Where where, const std::array<fasttts::detail::loops::Dropout, 2>& dropouts,
          bool is_row_wise, const Pass<Where>& operands);

}  // namespace test
