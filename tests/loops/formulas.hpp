// Two small operations on the shared loops, which between them use all that the loops supply.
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

}  // namespace test
