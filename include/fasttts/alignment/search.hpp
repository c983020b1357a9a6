#pragma once

#include <cstdint>

#include "fasttts/alignment/types.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/half.hpp"
#include "fasttts/core/lengths.hpp"
#include "fasttts/core/workspace.hpp"

namespace fasttts {

/// The workspace that `align` needs for scores of shape [B,F,T]. It also serves any smaller shape
/// with the same `where` (and, for `Cuda`, the same model of GPU).
template <class Where>
std::int64_t align_workspace_bytes(Where where, const Shape<3>& scores_shape);

/// Monotonic alignment search: gives every frame a token, in order and skipping none, so that the
/// sum of the chosen scores is greatest. For an item of F frames and T tokens,
///
///     Q[f,t] = scores[f,t] + max(Q[f-1,t], Q[f-1,t-1])      from (0,0) to (F-1,T-1),
///
/// in float32 and in that order, so that paths equal those of the Glow-TTS and VITS code exactly.
///
/// `scores` is [B,F,T] of float, Float16 or BFloat16, with any strides: pass [B,T,F] memory as
/// `view.transposed(1, 2)`. Minus infinity forbids a cell. Padding, and cells that no path can
/// reach, may hold anything.
///
/// An item that cannot be aligned gets a `Status` other than `ok`, zero durations, and token -1 on
/// every frame. Throws `Error` if shapes disagree, the workspace is too small, F is over 2^24 or T
/// is over 2^20. With `Cuda` it is one launch, and does not wait.
template <class Where, class Score>
void align(Where where, View<Score, 3, SpaceOf<Where>> scores,
           const Lengths<SpaceOf<Where>>& frame_lengths,
           const Lengths<SpaceOf<Where>>& token_lengths, const Alignment<SpaceOf<Where>>& out,
           Workspace<SpaceOf<Where>> workspace, const AlignOptions& options = {});

}  // namespace fasttts

#include "fasttts/alignment/detail/search.hpp"
