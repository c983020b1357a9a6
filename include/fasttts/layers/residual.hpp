// The end of a WaveNet layer, which adds a convolution's output to the residual and skip paths.
// <fasttts/layers.hpp> has the rules that all layers share.
#pragma once

#include <cstdint>

#include "fasttts/core.hpp"

namespace fasttts {

template <class Space>
struct ResidualInputs {
  /// [B,R+S,T]. Its first R channels are for the residual path, and the others for the skip path.
  RealInput<3, Space> update;

  /// [B,R,T]. It is absent in the last layer, which has no residual path.
  RealInput<3, Space> x = {};

  /// [B,S,T], the sum of the earlier layers. It is absent in the first layer.
  RealInput<3, Space> skip = {};

  /// Optional, and [R+S]. It is added to `update`, so the convolution needs no bias of its own.
  RealInput<1, Space> bias = {};

  /// Optional, and [B,1,T]. It multiplies the new x, or in the last layer the new skip.
  RealInput<3, Space> mask = {};
};

template <class Space>
struct ResidualOutputs {
  RealOutput<3, Space> x;     ///< [B,R,T], and absent in the last layer
  RealOutput<3, Space> skip;  ///< [B,S,T]
};

/// All that the backward pass reads: the gradients of the two outputs, and the mask.
template <class Space>
struct ResidualBackwardInputs {
  RealInput<3, Space> grad_x;  ///< Absent in the last layer
  RealInput<3, Space> grad_skip;
  RealInput<3, Space> mask = {};
};

/// Each is optional, and has its input's shape.
template <class Space>
struct ResidualGradients {
  RealOutput<3, Space> update = {};
  RealOutput<3, Space> x = {};
  RealOutput<3, Space> skip = {};
  RealOutput<1, Space> bias = {};
};

/// With the halves r and s of `update + bias`, the new x is (x + r) * mask and the new skip is
/// skip + s. In the last layer, the new skip is (skip + s) * mask. Throws `Error` for a wrong
/// shape.
template <class Where>
void wavenet_residual(Where where, const ResidualInputs<SpaceOf<Where>>& inputs,
                      const ResidualOutputs<SpaceOf<Where>>& out);

template <class Where>
void wavenet_residual_backward(Where where, const ResidualBackwardInputs<SpaceOf<Where>>& inputs,
                               const ResidualGradients<SpaceOf<Where>>& gradients,
                               Workspace<SpaceOf<Where>> workspace);

/// The size depends on the views' shapes and strides. It reads no element, but a view with no data
/// counts as absent.
template <class Where>
std::int64_t wavenet_residual_backward_workspace_bytes(
    Where where, const ResidualBackwardInputs<SpaceOf<Where>>& inputs,
    const ResidualGradients<SpaceOf<Where>>& gradients);

}  // namespace fasttts
