// The layers between a network's convolutions, each fused into one pass. B is the batch, C the
// channels and T the time.
//
// Their tensors may have any strides, and any mix of real types. Each extent, each stride and B * C
// must be below 2^29, so one item of a batch may hold 2 GiB of float32.
//
// Layers take an optional mask and no lengths, because trainers' convolutions read unmasked
// padding. Without a mask, every position is computed. A mask multiplies the result, and where it
// is zero the result and the gradients are zero, even if the inputs hold NaN.
#pragma once

#include "fasttts/layers/act_norm.hpp"
#include "fasttts/layers/affine_coupling.hpp"
#include "fasttts/layers/cells.hpp"
#include "fasttts/layers/depthwise.hpp"
#include "fasttts/layers/gan.hpp"
#include "fasttts/layers/invertible_conv.hpp"
#include "fasttts/layers/kl.hpp"
#include "fasttts/layers/layer_norm.hpp"
#include "fasttts/layers/leaky_relu.hpp"
#include "fasttts/layers/spline.hpp"
#include "fasttts/layers/wavenet.hpp"
#include "fasttts/layers/weight_norm.hpp"
