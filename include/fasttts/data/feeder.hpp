// An older include path. The types that it had are in <fasttts/data/loader.hpp>.
#pragma once

#include "fasttts/data/loader.hpp"
