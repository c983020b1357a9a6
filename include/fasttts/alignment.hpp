// Alignment of tokens to frames. B = batch, F = frames, T = tokens.
#pragma once

#include "fasttts/alignment/dense_path.hpp"
#include "fasttts/alignment/search.hpp"
