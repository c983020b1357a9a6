// The definitions for <fasttts/gradients/clip.hpp>, and what its CPU and CUDA paths share.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "fasttts/core/detail/check.hpp"
#include "fasttts/gradients/clip.hpp"

namespace fasttts {
namespace detail {

/// A launch's arguments may have 4 KiB.
inline constexpr int tensors_per_launch = 250;

/// The norm and the clipping factors that follow from the sum of the squares.
struct ClipFactors {
  float norm;
  float factor;
  float multiplier;  ///< For the scaled gradients

  constexpr ClipFactors(float scaled_norm, float loss_scale, float max_norm)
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

template <class Where>
void clip_gradients(Where where, const Gradients<SpaceOf<Where>>& gradients,
                    const ClipOutputs<SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace,
                    const ClipOptions<SpaceOf<Where>>& options) {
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
