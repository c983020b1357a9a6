// The norm of many tensors as one vector, and clipping by it. Nothing is read back to the host, and
// the same tensors give the same bits on every rank.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/detail/check.hpp"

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

namespace detail {

/// A launch's arguments may have 4 KiB.
inline constexpr int tensors_per_launch = 250;

/// What follows from the sum of the squares.
struct ClipVerdict {
  float norm;
  float factor;
  float multiplier;  ///< For the scaled gradients

  constexpr ClipVerdict(float scaled_norm, float loss_scale, float max_norm)
      : norm(scaled_norm / loss_scale),
        factor(max_norm < 0 || max_norm >= norm + 1e-6F ? 1 : max_norm / (norm + 1e-6F)),
        multiplier(factor / loss_scale) {}

  constexpr float non_finite() const { return norm - norm == 0 ? 0 : 1; }
};

template <class Space>
struct ClipProblem {
  ClipOutputs<Space> out;
  View<const float, 1, Space> loss_scale;
  float max_norm;   ///< Negative for none
  float max_value;  ///< Infinite for none

  constexpr bool writes() const {
    return loss_scale.data() != nullptr || max_norm >= 0 || max_value < HUGE_VALF;
  }
};

template <class Tensor>
void check_flat(const Check& check, const char* name, const Tensor& view) {
  check.input(name, view);
  check.that(view.extent(0) <= 1 || view.stride(0) == 1, name, " has stride ", view.stride(0),
             ", but must be contiguous");
}

std::int64_t clip_bytes(Cpu where, const Gradients<Host>& gradients);
std::int64_t clip_bytes(Cuda where, const Gradients<Device>& gradients);
void clip(Cpu where, const Gradients<Host>& gradients, const ClipProblem<Host>& problem,
          std::byte* workspace);
void clip(Cuda where, const Gradients<Device>& gradients, const ClipProblem<Device>& problem,
          std::byte* workspace);

}  // namespace detail

template <class Where>
std::int64_t clip_gradients_workspace_bytes(Where where,
                                            const Gradients<SpaceOf<Where>>& gradients) {
  for (const auto& gradient : gradients)
    check_flat(detail::Check("clip_gradients"), "a gradient", gradient);
  return detail::clip_bytes(where, gradients);
}

/// Finds the norm, and then unscales and clips in place. With `Cuda` each of the two passes is one
/// launch for 250 tensors, with one launch between them. Throws `Error` for a negative limit, a
/// view that is not contiguous, or a workspace that is too small.
template <class Where>
void clip_gradients(Where where, const Gradients<SpaceOf<Where>>& gradients,
                    const ClipOutputs<SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace,
                    const ClipOptions<SpaceOf<Where>>& options = {}) {
  const detail::Check check("clip_gradients");
  check.optional_output("norm", out.norm, {1});
  check.optional_output("non_finite", out.non_finite, {1});
  check.optional_output("factor", out.factor, {1});
  if (options.loss_scale.data() != nullptr) check.input("loss_scale", options.loss_scale, {1});
  check.range("max_norm", options.max_norm.value_or(0), 0, HUGE_VALF);
  check.range("max_value", options.max_value.value_or(0), 0, HUGE_VALF);
  check.workspace(workspace, clip_gradients_workspace_bytes(where, gradients));
  detail::clip(where, gradients,
               {out, options.loss_scale, options.max_norm.value_or(-1),
                options.max_value.value_or(HUGE_VALF)},
               workspace.data());
}

}  // namespace fasttts
