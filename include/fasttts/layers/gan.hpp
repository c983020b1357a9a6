// The losses of a GAN vocoder, each over its whole list of tensors. <fasttts/layers.hpp> has the
// rules that all layers share.
//
// A tensor of any rank is viewed as [rows,length]. On a GPU, rows that are not adjacent in memory
// should be long, since each takes a block of threads. The mean of an empty tensor is NaN. Each
// function throws `Error` for an empty list or a wrong shape, before any work.
#pragma once

#include <cstdint>
#include <vector>

#include "fasttts/core.hpp"

namespace fasttts {

/// One layer of a discriminator. Only the backward pass uses the gradients, and each is optional.
template <class Space>
struct FeatureMaps {
  RealInput<2, Space> real;
  RealInput<2, Space> generated;
  RealOutput<2, Space> grad_real = {};
  RealOutput<2, Space> grad_generated = {};
};

/// Sets `loss` [1] to `weight` times the sum over the list of mean(|generated - real|).
template <class Where>
void feature_matching_loss(Where where, const std::vector<FeatureMaps<SpaceOf<Where>>>& maps,
                           float weight, View<float, 1, SpaceOf<Where>> loss,
                           Workspace<SpaceOf<Where>> workspace);

template <class Where>
std::int64_t feature_matching_loss_workspace_bytes(
    Where where, const std::vector<FeatureMaps<SpaceOf<Where>>>& maps);

/// Where the two maps are equal, the gradients are zero.
template <class Where>
void feature_matching_loss_backward(Where where,
                                    const std::vector<FeatureMaps<SpaceOf<Where>>>& maps,
                                    float weight, View<const float, 1, SpaceOf<Where>> grad_loss);

/// One output of a discriminator. Only the backward pass uses the gradient, which is optional.
template <class Space>
struct DiscriminatorScores {
  RealInput<2, Space> scores;

  /// The discriminator's loss has 1 for real audio and 0 for generated. The generator's has 1.
  float target = 1;

  RealOutput<2, Space> gradient = {};
};

/// The loss of Mao et al. (2017). `terms` gets mean((scores - target)^2) for each entry of the
/// list, and is optional. `loss` [1] gets their sum.
template <class Where>
void least_squares_loss(Where where, const std::vector<DiscriminatorScores<SpaceOf<Where>>>& list,
                        View<float, 1, SpaceOf<Where>> loss, View<float, 1, SpaceOf<Where>> terms,
                        Workspace<SpaceOf<Where>> workspace);

template <class Where>
std::int64_t least_squares_loss_workspace_bytes(
    Where where, const std::vector<DiscriminatorScores<SpaceOf<Where>>>& list);

/// Either of `grad_loss` and `grad_terms` may be absent, and then counts as zero.
template <class Where>
void least_squares_loss_backward(Where where,
                                 const std::vector<DiscriminatorScores<SpaceOf<Where>>>& list,
                                 View<const float, 1, SpaceOf<Where>> grad_loss,
                                 View<const float, 1, SpaceOf<Where>> grad_terms);

}  // namespace fasttts
