// One decoder step of the Tacotron family's attention. For each token j of an item:
//
//     features[j,c] = sum over h and k of filters[c,h,k] * history[h, j + k - K / 2]
//     e[j] = v . tanh(query + keys[j] + projection * features[j])
//     weights = normalize(e);    context = sum over j of weights[j] * memory[j]
//
// The history counts as zero outside the item. Padding may hold anything, and is written as zero,
// as is all of an item that is empty or whose length is out of range.
//
// Each function throws `Error` if shapes disagree, if the workspace is too small, or above these
// limits: T = 2^20, A and M = 2^16, C = 64, H = 8, and with C and K rounded up to multiples of 4,
// H * K = 256 and C * H * K = 4096.
#pragma once

#include <cstdint>

#include "fasttts/attention/location_types.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/workspace.hpp"

namespace fasttts {

template <class Where>
std::int64_t location_attention_workspace_bytes(Where where,
                                                const LocationInputs<SpaceOf<Where>>& inputs);

/// With `Cuda` it is at most two launches.
template <class Where>
void location_attention(Where where, const LocationInputs<SpaceOf<Where>>& inputs,
                        const LocationOutputs<SpaceOf<Where>>& out,
                        Workspace<SpaceOf<Where>> workspace, const LocationOptions& options = {});

template <class Where>
std::int64_t location_attention_backward_workspace_bytes(
    Where where, const LocationInputs<SpaceOf<Where>>& inputs);

/// From the gradients of the context and the weights to those of the inputs, which must be the
/// forward call's. It recomputes the tanh. With `Cuda` it is at most three launches.
template <class Where>
void location_attention_backward(Where where, const LocationInputs<SpaceOf<Where>>& inputs,
                                 const LocationUpstream<SpaceOf<Where>>& upstream,
                                 const LocationGradients<SpaceOf<Where>>& out,
                                 Workspace<SpaceOf<Where>> workspace);

}  // namespace fasttts

#include "fasttts/attention/detail/location.hpp"
