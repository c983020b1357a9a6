// The self-attention of Glow-TTS and VITS. With r = j - i, and tables that are zero for |r| > w:
//
//     P[i,j] = softmax over j of queries[i] . (keys[j] + rel_keys[r]) / sqrt(d)
//     output[i] = sum over j of dropout(P[i,j]) * (values[j] + rel_values[r])
//
// With no tables it is plain attention. Memory is linear in T. Padding may hold anything, and is
// written as zero, as is all of an item whose length is out of range.
//
// Each function throws `Error` if shapes disagree, if the workspace is too small, or above these
// limits: T = 2^24, d = 1024, w = 16. A workspace also serves any smaller B and T.
#pragma once

#include <cstdint>

#include "fasttts/attention/types.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/workspace.hpp"

namespace fasttts {

/// Shows the trainers' [B,H*d,T] as [B,H,T,d]. Throws `Error` unless `heads` divides the channels.
template <class T, class Space>
View<T, 4, Space> split_heads(const View<T, 3, Space>& view, std::int64_t heads);

/// The size of `AttentionOutputs::saved`, for queries of this shape.
inline std::int64_t attention_saved_size(const Shape<4>& shape);

template <class Where>
std::int64_t relative_attention_workspace_bytes(Where where,
                                                const AttentionInputs<SpaceOf<Where>>& inputs);

/// With `Cuda` it is at most two launches. It uses tensor cores if d is at most 128, and the
/// queries, keys and values are all float16 (from sm_75, as its shared memory allows) or all
/// bfloat16 (from sm_80). The tables and the weights are then rounded to that type. `allow_tf32`
/// does the same for other types, in TF32.
template <class Where>
void relative_attention(Where where, const AttentionInputs<SpaceOf<Where>>& inputs,
                        const AttentionOutputs<SpaceOf<Where>>& out,
                        Workspace<SpaceOf<Where>> workspace, const AttentionOptions& options = {});

template <class Where>
std::int64_t relative_attention_backward_workspace_bytes(
    Where where, const AttentionInputs<SpaceOf<Where>>& inputs);

/// From the gradient of the output [B,H,T,d] to those of the inputs. `inputs`, `saved` and
/// `options` must be those of the forward call, on the same kind of processor. With `Cuda` it is at
/// most four launches.
template <class Where>
void relative_attention_backward(Where where, const AttentionInputs<SpaceOf<Where>>& inputs,
                                 View<const float, 1, SpaceOf<Where>> saved,
                                 RealInput<4, SpaceOf<Where>> gradient,
                                 const AttentionGradients<SpaceOf<Where>>& out,
                                 Workspace<SpaceOf<Where>> workspace,
                                 const AttentionOptions& options = {});

}  // namespace fasttts

#include "fasttts/attention/detail/relative.hpp"
