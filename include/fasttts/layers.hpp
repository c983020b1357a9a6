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
};

/// Each is optional, and has its input's shape.
template <class Space>
struct GateGradients {
  RealOutput<3, Space> x = {};
  RealOutput<3, Space> conditioning = {};
};

/// WaveNet's gated activation: out = tanh(a + g_a) * sigmoid(b + g_b), which is [B,C,T].
/// Throws `Error` for a wrong shape.
template <class Where>
void wavenet_gate(Where where, const GateInputs<SpaceOf<Where>>& inputs,
                  const RealOutput<3, SpaceOf<Where>>& out);

/// Finds the gradients of the inputs from `gradient`, which is that of `out`. It computes the gate
/// again, so the forward pass saves nothing.
template <class Where>
void wavenet_gate_backward(Where where, const GateInputs<SpaceOf<Where>>& inputs,
                           const RealInput<3, SpaceOf<Where>>& gradient,
                           const GateGradients<SpaceOf<Where>>& gradients,
                           Workspace<SpaceOf<Where>> workspace);

/// The size depends on the views' shapes and strides. It reads no element, but a view with no data
/// counts as absent.
template <class Where>
std::int64_t wavenet_gate_backward_workspace_bytes(Where where,
                                                   const GateInputs<SpaceOf<Where>>& inputs,
                                                   const GateGradients<SpaceOf<Where>>& gradients);

}  // namespace fasttts
