// An older include path. `ForwardSum` is in <fasttts/alignment/forward_sum.hpp>.
#pragma once

#include "fasttts/alignment/forward_sum.hpp"
