// The norm of many tensors as one vector, and clipping by it. Nothing is read back to the host, and
// the same tensors give the same bits on every rank.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/workspace.hpp"

namespace fasttts {

/// Contiguous views, of any mix of types, that do not overlap.
template <class Space>
using Gradients = std::vector<RealOutput<1, Space>>;

/// With none of these, the gradients are only read. They apply in this order.
template <class Space>
struct ClipOptions {
  View<const float, 1, Space> loss_scale{};  ///< [1]. The gradients are divided by it.
  std::optional<float> max_norm{};           ///< Multiplies by min(1, max_norm / (norm + 1e-6))
  std::optional<float> max_value{};          ///< Clamps each element's magnitude. NaN stays NaN.
};

/// Each is [1], and optional.
template <class Space>
struct ClipOutputs {
  View<float, 1, Space> norm{};        ///< The 2-norm, unscaled and before any clipping
  View<float, 1, Space> non_finite{};  ///< 1 if that is NaN or infinite, and else 0
  View<float, 1, Space> factor{};      ///< What `max_norm` multiplied by
};

template <class Where>
std::int64_t clip_gradients_workspace_bytes(Where where,
                                            const Gradients<SpaceOf<Where>>& gradients);

/// Finds the norm, and then unscales and clips in place. With `Cuda` each of the two passes is one
/// launch for 250 tensors, with one launch between them. Throws `Error` for a negative limit, a
/// view that is not contiguous, or a workspace that is too small.
template <class Where>
void clip_gradients(Where where, const Gradients<SpaceOf<Where>>& gradients,
                    const ClipOutputs<SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace,
                    const ClipOptions<SpaceOf<Where>>& options = {});

}  // namespace fasttts

#include "fasttts/gradients/detail/clip.hpp"
