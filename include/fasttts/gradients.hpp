// Gradients: their norm, clipping, and their mean over ranks.
// The communicators are in <fasttts/gradients/gloo.hpp> and <fasttts/gradients/nccl.hpp>.
#pragma once

#include "fasttts/gradients/clip.hpp"
#include "fasttts/gradients/communicator.hpp"
#include "fasttts/gradients/reducer.hpp"
#include "fasttts/gradients/rendezvous.hpp"
