// Spectrograms. B = batch, N = samples, F = frames.
#pragma once

#include "fasttts/spectrogram/loss.hpp"
#include "fasttts/spectrogram/mel.hpp"
#include "fasttts/spectrogram/options.hpp"
#include "fasttts/spectrogram/plan.hpp"
