// The affine coupling of Glow-TTS and VITS.
// <fasttts/layers.hpp> has the rules that all layers share.
#pragma once

#include <cstdint>

#include "fasttts/layers/flow.hpp"

namespace fasttts {

struct AffineCouplingOptions {
  bool mean_only = false;      ///< Whether the parameters have no s, so that the scale is 1.
  bool sigmoid_scale = false;  ///< Whether the scale is 1e-6 + sigmoid(s + 2), and not exp(s).
  bool inverse = false;
  bool flip = false;  ///< Whether the channels of y are written in reverse order.
};

/// `inputs.parameters` is [B,2C,T], with the halves m and s, or with `mean_only` is m alone. The
/// result is (m + scale * x) * mask, and the inverse is (x - m) / scale * mask. As in the trainers,
/// the mask does not multiply `unchanged`. Throws `Error` for a wrong shape, or for `mean_only`
/// with `sigmoid_scale`.
template <class Where>
void affine_coupling(Where where, const CouplingInputs<SpaceOf<Where>>& inputs,
                     const AffineCouplingOptions& options, const FlowOutputs<SpaceOf<Where>>& out,
                     Workspace<SpaceOf<Where>> workspace);

/// It reads no element. It is zero with `mean_only`.
template <class Where>
std::int64_t affine_coupling_workspace_bytes(Where where,
                                             const CouplingInputs<SpaceOf<Where>>& inputs,
                                             const AffineCouplingOptions& options,
                                             const FlowOutputs<SpaceOf<Where>>& out);

/// It takes the forward pass's inputs and options. It reads no element of `unchanged`, and with
/// `mean_only`, none of x or the parameters.
template <class Where>
void affine_coupling_backward(Where where, const CouplingInputs<SpaceOf<Where>>& inputs,
                              const AffineCouplingOptions& options,
                              const FlowUpstream<SpaceOf<Where>>& upstream,
                              const CouplingGradients<SpaceOf<Where>>& gradients);

}  // namespace fasttts
