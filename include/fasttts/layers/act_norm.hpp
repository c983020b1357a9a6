// Glow's ActNorm, which scales and shifts each channel.
// <fasttts/layers.hpp> has the rules that all layers share.
#pragma once

#include <cstdint>

#include "fasttts/layers/flow.hpp"

namespace fasttts {

template <class Space>
struct ActNormInputs {
  RealInput<3, Space> x;          ///< [B,C,T]
  RealInput<1, Space> log_scale;  ///< [C]
  RealInput<1, Space> bias;       ///< [C]
  RealInput<3, Space> mask = {};  ///< Optional, and [B,1,T]
  bool inverse = false;
};

/// Each is optional, and has its input's shape.
template <class Space>
struct ActNormGradients {
  RealOutput<3, Space> x = {};
  RealOutput<1, Space> log_scale = {};
  RealOutput<1, Space> bias = {};
};

/// The result is (bias + exp(log_scale) * x) * mask, and the inverse is
/// (x - bias) * exp(-log_scale) * mask. Throws `Error` for a wrong shape.
template <class Where>
void act_norm(Where where, const ActNormInputs<SpaceOf<Where>>& inputs,
              const FlowOutputs<SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace);

template <class Where>
void act_norm_backward(Where where, const ActNormInputs<SpaceOf<Where>>& inputs,
                       const FlowUpstream<SpaceOf<Where>>& upstream,
                       const ActNormGradients<SpaceOf<Where>>& gradients,
                       Workspace<SpaceOf<Where>> workspace);

/// These two read no element, but a view with no data counts as absent.
template <class Where>
std::int64_t act_norm_workspace_bytes(Where where, const ActNormInputs<SpaceOf<Where>>& inputs,
                                      const FlowOutputs<SpaceOf<Where>>& out);

template <class Where>
std::int64_t act_norm_backward_workspace_bytes(Where where,
                                               const ActNormInputs<SpaceOf<Where>>& inputs,
                                               const FlowUpstream<SpaceOf<Where>>& upstream,
                                               const ActNormGradients<SpaceOf<Where>>& gradients);

}  // namespace fasttts
