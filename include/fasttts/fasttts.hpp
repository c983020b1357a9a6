// All of FastTTS. Names in `fasttts::detail` are private and may change in any release.
#pragma once

#include "fasttts/alignment.hpp"
#include "fasttts/attention.hpp"
#include "fasttts/core.hpp"
#include "fasttts/data.hpp"
#include "fasttts/gradients.hpp"
#include "fasttts/layers.hpp"
#include "fasttts/spectrogram.hpp"
#include "fasttts/timing.hpp"
