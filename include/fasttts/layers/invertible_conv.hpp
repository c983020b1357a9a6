// Glow-TTS's invertible 1x1 convolution over groups of channels.
// <fasttts/layers.hpp> has the rules that all layers share.
#pragma once

#include <cstdint>

#include "fasttts/layers/flow.hpp"

namespace fasttts {

inline constexpr int max_invertible_conv_group = 8;

template <class Space>
struct InvertibleConvInputs {
  RealInput<3, Space> x;  ///< [B,C,T]

  /// [N,N]. N is even, divides C, and is at most `max_invertible_conv_group`.
  RealInput<2, Space> weight;

  RealInput<3, Space> mask = {};  ///< Optional, and [B,1,T]
};

/// Each is optional, and has its input's shape.
template <class Space>
struct InvertibleConvGradients {
  RealOutput<3, Space> x = {};
  RealOutput<2, Space> weight = {};
};

/// Multiplies each group of N channels by the weight, and then by the mask. Group g has channels
/// [g N/2, (g + 1) N/2) of the first half of x, and then the same of the second half. Each frame
/// adds C / N * log |det weight| to `log_det`. Throws `Error` for a wrong shape.
template <class Where>
void invertible_conv(Where where, const InvertibleConvInputs<SpaceOf<Where>>& inputs,
                     const FlowOutputs<SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace);

template <class Where>
void invertible_conv_backward(Where where, const InvertibleConvInputs<SpaceOf<Where>>& inputs,
                              const FlowUpstream<SpaceOf<Where>>& upstream,
                              const InvertibleConvGradients<SpaceOf<Where>>& gradients,
                              Workspace<SpaceOf<Where>> workspace);

/// These two read no element, but a view with no data counts as absent.
template <class Where>
std::int64_t invertible_conv_workspace_bytes(Where where,
                                             const InvertibleConvInputs<SpaceOf<Where>>& inputs,
                                             const FlowOutputs<SpaceOf<Where>>& out);

template <class Where>
std::int64_t invertible_conv_backward_workspace_bytes(
    Where where, const InvertibleConvInputs<SpaceOf<Where>>& inputs,
    const FlowUpstream<SpaceOf<Where>>& upstream,
    const InvertibleConvGradients<SpaceOf<Where>>& gradients);

}  // namespace fasttts
