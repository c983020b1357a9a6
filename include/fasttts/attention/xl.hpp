// The self-attention of Transformer-XL and the Conformer, as ESPnet has it:
//
//     S[i,j] = (queries[i] + content_bias) . keys[j]
//              + (queries[i] + position_bias) . positions[T - 1 + j - i]
//     output[i] = sum over j of dropout(softmax over j of S[i,j] / sqrt(d)) * values[j]
//
// Tokens beyond an item's length are padding. They may hold anything, and are written as zero, as
// is all of an item whose length is out of range. `key_mask` hides keys and values alone, so the
// queries of those tokens are still computed. An item with no visible key has an output of zeros.
//
// Each function throws `Error` if shapes disagree, if the workspace is too small, or above these
// limits: T = 2^15, d = 1024. A workspace also serves any smaller B and T.
#pragma once

#include <cstdint>

#include "fasttts/attention/relative.hpp"

namespace fasttts {

/// The views may have any strides.
template <class Space>
struct XlAttentionInputs {
  RealInput<4, Space> queries;  ///< [B,H,T,d]
  RealInput<4, Space> keys;
  RealInput<4, Space> values;

  /// [H,2T-1,d], or [H,0,d] with no tokens. Row T - 1 + r is for the key r places after the query.
  RealInput<3, Space> positions;
  RealInput<2, Space> content_bias{};   ///< [H,d]. It is optional.
  RealInput<2, Space> position_bias{};  ///< [H,d]. It is optional.

  Lengths<Space> lengths{};

  /// [B,T]: zero for each hidden key, whose key and value may hold anything. It is optional.
  RealInput<2, Space> key_mask{};

  /// [1], and needed only with dropout. One seed gives the mask that `relative_attention` has.
  IntegerInput<1, Space> dropout_seed{};
};

struct XlAttentionOptions {
  double dropout = 0;       ///< The probability that a weight is dropped
  bool allow_tf32 = false;  ///< As in `AttentionOptions`
};

/// Each gradient has the shape of its input, and is optional.
template <class Space>
struct XlAttentionGradients {
  RealOutput<4, Space> queries{};
  RealOutput<4, Space> keys{};
  RealOutput<4, Space> values{};
  RealOutput<3, Space> positions{};
  RealOutput<2, Space> content_bias{};
  RealOutput<2, Space> position_bias{};
};

template <class Where>
std::int64_t xl_attention_workspace_bytes(Where where,
                                          const XlAttentionInputs<SpaceOf<Where>>& inputs);

/// Its memory is linear in T. With `Cuda` it is at most two launches. It uses tensor cores if d is
/// at most 128, and the queries, keys and values are all float16 (from sm_75, as its shared memory
/// allows) or all bfloat16 (from sm_80). The biased queries, the positions and the weights are then
/// rounded to that type. `allow_tf32` does the same for other types, in TF32.
template <class Where>
void xl_attention(Where where, const XlAttentionInputs<SpaceOf<Where>>& inputs,
                  const AttentionOutputs<SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace,
                  const XlAttentionOptions& options = {});

/// With `Cuda` it includes two arrays of T x T for each head of each item.
template <class Where>
std::int64_t xl_attention_backward_workspace_bytes(Where where,
                                                   const XlAttentionInputs<SpaceOf<Where>>& inputs);

/// From the gradient of the output [B,H,T,d] to those of the inputs. `inputs`, `saved` and
/// `options` must be those of the forward call, on the same kind of processor. With `Cuda` it is at
/// most four launches.
template <class Where>
void xl_attention_backward(Where where, const XlAttentionInputs<SpaceOf<Where>>& inputs,
                           View<const float, 1, SpaceOf<Where>> saved,
                           RealInput<4, SpaceOf<Where>> gradient,
                           const XlAttentionGradients<SpaceOf<Where>>& out,
                           Workspace<SpaceOf<Where>> workspace,
                           const XlAttentionOptions& options = {});

}  // namespace fasttts

#include "fasttts/attention/detail/xl.hpp"
