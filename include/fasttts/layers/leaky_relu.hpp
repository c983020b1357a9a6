// What follows a convolution in a vocoder or a discriminator: its bias, a residual and a leaky
// ReLU. <fasttts/layers.hpp> has the rules that all layers share.
#pragma once

#include <cstdint>

#include "fasttts/core.hpp"

namespace fasttts {

template <class Space>
struct LeakyReluInputs {
  RealInput<3, Space> x;              ///< [B,C,T]. View [B,C,H,W] as [B,C,H*W].
  RealInput<1, Space> bias = {};      ///< Optional, and [C]
  RealInput<3, Space> residual = {};  ///< Optional, and [B,C,T]
  RealInput<3, Space> mask = {};      ///< Optional, and [B,1,T]. It multiplies both outputs.
};

/// Each is optional, and [B,C,T].
template <class Space>
struct LeakyReluOutputs {
  RealOutput<3, Space> activation = {};
  RealOutput<3, Space> sum = {};
};

/// The backward pass reads no input but the mask. It needs at least one of the two gradients.
template <class Space>
struct LeakyReluBackwardInputs {
  RealInput<3, Space> activation = {};  ///< The forward pass's. Only its gradient needs it.
  RealInput<3, Space> grad_activation = {};
  RealInput<3, Space> grad_sum = {};
  RealInput<3, Space> mask = {};
};

/// Each is optional, and has its input's shape.
template <class Space>
struct LeakyReluGradients {
  RealOutput<3, Space> x = {};  ///< It is also the gradient of the residual.
  RealOutput<1, Space> bias = {};
};

/// The sum is x + bias + residual. The activation is the sum where that is positive, and `slope`
/// times the sum elsewhere. Throws `Error` for a wrong shape, or a slope that is not from 0 to 1.
template <class Where>
void bias_leaky_relu(Where where, const LeakyReluInputs<SpaceOf<Where>>& inputs,
                     const LeakyReluOutputs<SpaceOf<Where>>& out, double slope);

template <class Where>
void bias_leaky_relu_backward(Where where, const LeakyReluBackwardInputs<SpaceOf<Where>>& inputs,
                              const LeakyReluGradients<SpaceOf<Where>>& gradients,
                              Workspace<SpaceOf<Where>> workspace, double slope);

/// The size depends on the views' shapes and strides. It reads no element, but a view with no data
/// counts as absent.
template <class Where>
std::int64_t bias_leaky_relu_backward_workspace_bytes(
    Where where, const LeakyReluBackwardInputs<SpaceOf<Where>>& inputs,
    const LeakyReluGradients<SpaceOf<Where>>& gradients);

}  // namespace fasttts
