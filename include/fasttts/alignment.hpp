// Alignment of tokens to frames. B = batch, C = channels, F = frames, T = tokens.
#pragma once

#include "fasttts/alignment/dense_path.hpp"
#include "fasttts/alignment/durations.hpp"
#include "fasttts/alignment/forward_sum.hpp"
#include "fasttts/alignment/gaussian.hpp"
#include "fasttts/alignment/prior.hpp"
#include "fasttts/alignment/search.hpp"
#include "fasttts/alignment/segments.hpp"
