// The KL term of VITS (Kim et al., 2021). <fasttts/layers.hpp> has the rules that all layers share.
#pragma once

#include <cstdint>

#include "fasttts/core.hpp"

namespace fasttts {

/// All but the mask are [B,C,T].
template <class Space>
struct KlInputs {
  RealInput<3, Space> z_p;     ///< The posterior's sample, after the flow
  RealInput<3, Space> logs_q;  ///< The log of the posterior's deviation. Backward does not read it.
  RealInput<3, Space> m_p;     ///< The prior's mean
  RealInput<3, Space> logs_p;  ///< The log of the prior's deviation

  /// Optional, and [B,1,T]. Without it, every frame counts.
  RealInput<3, Space> mask = {};
};

/// Each is optional.
template <class Space>
struct KlGradients {
  RealOutput<3, Space> z_p = {};
  RealOutput<3, Space> logs_q = {};
  RealOutput<3, Space> m_p = {};
  RealOutput<3, Space> logs_p = {};
};

/// With kl = logs_p - logs_q - 1/2 + (z_p - m_p)^2 * exp(-2 * logs_p) / 2, this sets `loss` [1] to
/// sum(kl * mask) / sum(mask), and `frames` [1] to sum(mask), which the backward pass needs. The
/// loss is NaN if there are no frames or no channels. Throws `Error` for a wrong shape.
template <class Where>
void kl_loss(Where where, const KlInputs<SpaceOf<Where>>& inputs,
             View<float, 1, SpaceOf<Where>> loss, View<float, 1, SpaceOf<Where>> frames,
             Workspace<SpaceOf<Where>> workspace);

template <class Where>
std::int64_t kl_loss_workspace_bytes(Where where, const Shape<3>& shape);

template <class Where>
void kl_loss_backward(Where where, const KlInputs<SpaceOf<Where>>& inputs,
                      View<const float, 1, SpaceOf<Where>> frames,
                      View<const float, 1, SpaceOf<Where>> grad_loss,
                      const KlGradients<SpaceOf<Where>>& gradients);

}  // namespace fasttts
