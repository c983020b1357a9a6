// An older include path. The types that it had are in <fasttts/alignment/gaussian.hpp>.
#pragma once

#include "fasttts/alignment/gaussian.hpp"
