// LayerNorm over the channels of [B,C,T], with the operations that surround it in VITS and
// Glow-TTS. <fasttts/layers.hpp> has the rules that all layers share.
#pragma once

#include <cstdint>

#include "fasttts/core.hpp"

namespace fasttts {

inline constexpr int layer_norm_max_channels = 2048;

enum class Activation { none, relu, gelu };

/// All but `x` are optional. They are listed in the order in which they are applied.
template <class Space>
struct LayerNormInputs {
  RealInput<3, Space> x;                ///< [B,C,T]
  RealInput<1, Space> input_bias = {};  ///< [C], so that the convolution before needs no bias
  RealInput<3, Space> residual = {};    ///< [B,C,T], added before the normalization
  RealInput<1, Space> weight = {};      ///< [C]
  RealInput<1, Space> bias = {};        ///< [C]
  RealInput<3, Space> skip = {};        ///< [B,C,T], added after it. The backward pass ignores it.
  RealInput<3, Space> mask = {};        ///< [B,1,T]

  /// [1], and needed only with dropout. The backward pass must be given the same seed.
  IntegerInput<1, Space> dropout_seed = {};
};

struct LayerNormOptions {
  double epsilon = 1e-5;
  bool input_relu = false;  ///< It cannot be combined with a residual.
  double input_dropout = 0;
  Activation activation = Activation::none;  ///< GELU is the exact one.
  double dropout = 0;
};

/// Each is optional, and has its input's shape.
template <class Space>
struct LayerNormGradients {
  RealOutput<3, Space> x = {};
  RealOutput<1, Space> input_bias = {};
  RealOutput<3, Space> residual = {};
  RealOutput<1, Space> weight = {};
  RealOutput<1, Space> bias = {};
  RealOutput<3, Space> skip = {};
};

/// With the mean and the variance of each frame's channels, in float32:
///
///     h = input_dropout(input_relu(x + input_bias)) + residual
///     y = (h - mean(h)) / sqrt(variance(h) + epsilon) * weight + bias
///     out = (dropout(activation(y)) + skip) * mask
///
/// Throws `Error` for a wrong shape or option, or for more than `layer_norm_max_channels`.
template <class Where>
void channel_layer_norm(Where where, const LayerNormInputs<SpaceOf<Where>>& inputs,
                        const RealOutput<3, SpaceOf<Where>>& out,
                        Workspace<SpaceOf<Where>> workspace, const LayerNormOptions& options = {});

/// `shape` is that of `x`.
template <class Where>
std::int64_t channel_layer_norm_workspace_bytes(Where where, const Shape<3>& shape);

/// Finds the gradients of the inputs from `gradient`, which is that of `out`. It computes the
/// statistics again, so the forward pass saves nothing.
template <class Where>
void channel_layer_norm_backward(Where where, const LayerNormInputs<SpaceOf<Where>>& inputs,
                                 const RealInput<3, SpaceOf<Where>>& gradient,
                                 const LayerNormGradients<SpaceOf<Where>>& gradients,
                                 Workspace<SpaceOf<Where>> workspace,
                                 const LayerNormOptions& options = {});

template <class Where>
std::int64_t channel_layer_norm_backward_workspace_bytes(Where where, const Shape<3>& shape);

}  // namespace fasttts
