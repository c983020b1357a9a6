// The two steps of a WaveNet layer: the gated activation, and the update of the residual and skip
// paths. <fasttts/layers.hpp> has the rules that all layers share.
#pragma once

#include <cstdint>

#include "fasttts/core.hpp"

namespace fasttts {

template <class Space>
struct GateInputs {
  /// [B,2C,T]. Its first C channels are a, and the others are b.
  RealInput<3, Space> x;

  /// Optional, with the halves g_a and g_b. It is [B,2C,T] for each frame, [B,2C,1] for each item,
  /// as a speaker's embedding is, or [1,2C,1] for each channel, as a bias is.
  RealInput<3, Space> conditioning = {};

  /// Optional, and [B,1,T].
  RealInput<3, Space> mask = {};

  /// [1], and needed only with dropout. It is in memory so that a captured graph can change it.
  /// One seed gives the same mask on any processor, and the backward pass must be given it too.
  IntegerInput<1, Space> dropout_seed = {};
};

/// Each is the probability that an element is dropped.
struct GateOptions {
  double dropout = 0;        ///< For the result, as in VITS
  double input_dropout = 0;  ///< For x, before the conditioning is added, as in Glow-TTS
};

/// Each is optional, and has its input's shape.
template <class Space>
struct GateGradients {
  RealOutput<3, Space> x = {};
  RealOutput<3, Space> conditioning = {};
};

/// WaveNet's gated activation: out = tanh(a + g_a) * sigmoid(b + g_b), which is [B,C,T].
/// Throws `Error` for a wrong shape or probability.
template <class Where>
void wavenet_gate(Where where, const GateInputs<SpaceOf<Where>>& inputs,
                  const RealOutput<3, SpaceOf<Where>>& out, const GateOptions& options = {});

/// Finds the gradients of the inputs from `gradient`, which is that of `out`. It computes the gate
/// again, so the forward pass saves nothing.
template <class Where>
void wavenet_gate_backward(Where where, const GateInputs<SpaceOf<Where>>& inputs,
                           const RealInput<3, SpaceOf<Where>>& gradient,
                           const GateGradients<SpaceOf<Where>>& gradients,
                           Workspace<SpaceOf<Where>> workspace, const GateOptions& options = {});

/// The size depends on the views' shapes and strides. It reads no element, but a view with no data
/// counts as absent.
template <class Where>
std::int64_t wavenet_gate_backward_workspace_bytes(Where where,
                                                   const GateInputs<SpaceOf<Where>>& inputs,
                                                   const GateGradients<SpaceOf<Where>>& gradients);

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
