// The rational-quadratic spline of Durkan et al. (2019), with linear tails.
// <fasttts/layers.hpp> has the rules that all layers share.
#pragma once

#include <cstdint>

#include "fasttts/layers/flow.hpp"

namespace fasttts {

inline constexpr int max_spline_bins = 32;

struct SplineOptions {
  int bins = 10;    ///< K, from 1 to `max_spline_bins`
  float bound = 5;  ///< Outside [-bound, bound] the spline is the identity.
  float scale = 1;  ///< It multiplies the logits of the widths and the heights.

  /// The least share of the interval that a bin takes on each axis. Each is at most 1 / K.
  float min_width = 1e-3F;
  float min_height = 1e-3F;

  float min_slope = 1e-3F;  ///< It is added to the slope at each inner knot.
  bool inverse = false;
  bool flip = false;  ///< Whether the channels of y are written in reverse order.
};

/// `inputs.parameters` is [B,C*(3K-1),T]. For each channel of x in turn, it has the logits of K
/// widths and of K heights, which go through a softmax, and of K - 1 slopes, which go through a
/// softplus. The slope at both ends is 1. The mask multiplies all of y, `unchanged` included.
/// Throws `Error` for a wrong shape or option.
template <class Where>
void rational_quadratic_spline(Where where, const CouplingInputs<SpaceOf<Where>>& inputs,
                               const SplineOptions& options, const FlowOutputs<SpaceOf<Where>>& out,
                               Workspace<SpaceOf<Where>> workspace);

/// It reads no element. It is zero for one channel of up to 1,024 frames.
template <class Where>
std::int64_t rational_quadratic_spline_workspace_bytes(Where where,
                                                       const CouplingInputs<SpaceOf<Where>>& inputs,
                                                       const SplineOptions& options,
                                                       const FlowOutputs<SpaceOf<Where>>& out);

/// It takes the forward pass's inputs and options, and reads no element of `unchanged`.
template <class Where>
void rational_quadratic_spline_backward(Where where, const CouplingInputs<SpaceOf<Where>>& inputs,
                                        const SplineOptions& options,
                                        const FlowUpstream<SpaceOf<Where>>& upstream,
                                        const CouplingGradients<SpaceOf<Where>>& gradients);

}  // namespace fasttts
