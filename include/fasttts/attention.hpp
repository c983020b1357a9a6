// Fused attention. B = batch, H = heads, T = tokens, d = the size of a head.
// The cuDNN engine is in <fasttts/attention/cudnn.hpp>.
#pragma once

#include "fasttts/attention/location.hpp"
#include "fasttts/attention/relative.hpp"
#include "fasttts/attention/xl.hpp"
