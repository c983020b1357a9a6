#pragma once

#include "fasttts/core.hpp"

namespace fasttts::detail {

/// Writes the factors that a layer's mask `number` has in a pass of the shape of `out`. Python's
/// plain formulas need them for double backward.
template <class Where>
void dropout_factors(Where where, const IntegerInput<1, SpaceOf<Where>>& seed, double rate,
                     int number, const RealOutput<3, SpaceOf<Where>>& out);

}  // namespace fasttts::detail
