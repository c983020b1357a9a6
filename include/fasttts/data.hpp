// Feeding a trainer. Audio, corpora and the loader need `FastTTS::audio`.
// The prefetch ring is in <fasttts/data/ring.hpp>, which needs Boost's headers.
#pragma once

#include "fasttts/data/audio.hpp"
#include "fasttts/data/corpus.hpp"
#include "fasttts/data/loader.hpp"
#include "fasttts/data/plan.hpp"
#include "fasttts/data/staging.hpp"
