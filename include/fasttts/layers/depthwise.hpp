// A dilated depthwise convolution, as in VITS's DDSConv. <fasttts/layers.hpp> has the rules that
// all layers share.
#pragma once

#include <cstdint>

#include "fasttts/core.hpp"

namespace fasttts {

inline constexpr int depthwise_max_taps = 255;

/// The most that (K - 1) * dilation may be.
inline constexpr int depthwise_max_span = 4096;

template <class Space>
struct DepthwiseInputs {
  RealInput<3, Space> x;          ///< [B,C,T]
  RealInput<2, Space> weight;     ///< [C,K], and K is odd
  RealInput<1, Space> bias = {};  ///< Optional, and [C]. The backward pass ignores it.
  RealInput<3, Space> mask = {};  ///< Optional, and [B,1,T]. It multiplies x, and not the result.
};

/// Each is optional, and has its input's shape.
template <class Space>
struct DepthwiseGradients {
  RealOutput<3, Space> x = {};
  RealOutput<2, Space> weight = {};
  RealOutput<1, Space> bias = {};
};

/// out[b,c,t] = bias[c] + the sum over k of weight[c,k] * (x * mask)[b,c,t + (k - K/2) * dilation],
/// with zeros beyond both ends. Throws `Error` for a wrong shape, or beyond the limits above.
template <class Where>
void depthwise_conv1d(Where where, const DepthwiseInputs<SpaceOf<Where>>& inputs,
                      const RealOutput<3, SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace,
                      std::int64_t dilation = 1);

/// It depends on the shapes, and reads no element.
template <class Where>
std::int64_t depthwise_conv1d_workspace_bytes(Where where,
                                              const DepthwiseInputs<SpaceOf<Where>>& inputs,
                                              std::int64_t dilation = 1);

/// Finds the gradients of the inputs from `gradient`, which is that of `out`.
template <class Where>
void depthwise_conv1d_backward(Where where, const DepthwiseInputs<SpaceOf<Where>>& inputs,
                               const RealInput<3, SpaceOf<Where>>& gradient,
                               const DepthwiseGradients<SpaceOf<Where>>& gradients,
                               Workspace<SpaceOf<Where>> workspace, std::int64_t dilation = 1);

template <class Where>
std::int64_t depthwise_conv1d_backward_workspace_bytes(
    Where where, const DepthwiseInputs<SpaceOf<Where>>& inputs, std::int64_t dilation = 1);

}  // namespace fasttts
