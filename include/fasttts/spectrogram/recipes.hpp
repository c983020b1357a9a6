// An older include path. `MelOptions::recipe` is in <fasttts/spectrogram/options.hpp>.
#pragma once

#include "fasttts/spectrogram/options.hpp"
