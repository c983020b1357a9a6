// Spectrograms of a ragged batch, as `MelOptions` defines them. The arithmetic is float32.
//
// Each function throws `Error` if shapes disagree, the workspace is too small, or a clip's row is
// longer than 2e9. With `Cuda` each is one launch, or two with a dynamic range or MFCCs, and does
// not wait.
#pragma once

#include <cstdint>

#include "fasttts/spectrogram/passes.hpp"

namespace fasttts {

/// The workspace for audio of shape [B,N], or any smaller shape, forward or backward.
template <class Where>
std::int64_t mel_workspace_bytes(Where where, const MelPlan<SpaceOf<Where>>& plan,
                                 const Shape<2>& audio_shape) {
  detail::check_mel_shape(detail::Check("mel_workspace_bytes"), audio_shape[0], audio_shape[1]);
  return detail::mel_bytes(where, detail::MelPlanAccess::tables(plan), audio_shape[0],
                           plan.frames(audio_shape[1]));
}

/// Writes whichever features `out` has views for, in one pass. F is `plan.frames(N)`.
///
/// `audio` may have any strides, and samples past a clip's length may hold anything. Each clip is
/// padded at its own end, by repeated reflection if it is shorter than the padding, and gives the
/// same bits alone as in any batch. A clip too short for one frame (`Status::empty`), or with a
/// length outside [0,N] (`Status::bad_length`), gives no frames.
template <class Where>
void mel_spectrogram(Where where, const MelPlan<SpaceOf<Where>>& plan, Audio<SpaceOf<Where>> audio,
                     const Lengths<SpaceOf<Where>>& lengths, const MelOutput<SpaceOf<Where>>& out,
                     Workspace<SpaceOf<Where>> workspace) {
  detail::run_forward(detail::Check("mel_spectrogram"), where,
                      {detail::MelPlanAccess::tables(plan), false, audio, {}, lengths}, out,
                      workspace);
}

/// The rows of `MelOutput::levels` that a gradient through these features needs. It is 0 unless the
/// plan has a dynamic range or MFCCs are wanted.
template <class Space>
int mel_level_rows(const MelPlan<Space>& plan, bool with_linear, bool with_mfcc) {
  return detail::level_rows(detail::MelPlanAccess::tables(plan), with_linear, with_mfcc);
}

/// From the gradients of features to that of the samples, [B,N], with zeros for its padding. It
/// computes the FFT again, and gives the same bits every time. A bin of exactly zero, as in
/// silence, passes no gradient through its square root.
template <class Where>
void mel_spectrogram_backward(Where where, const MelPlan<SpaceOf<Where>>& plan,
                              Audio<SpaceOf<Where>> audio, const Lengths<SpaceOf<Where>>& lengths,
                              const MelGradients<SpaceOf<Where>>& gradients,
                              View<float, 2, SpaceOf<Where>> audio_gradient,
                              Workspace<SpaceOf<Where>> workspace) {
  const detail::Check check("mel_spectrogram_backward");
  check.output("audio_gradient", audio_gradient, audio.shape());
  detail::run_backward(check, where,
                       {detail::MelPlanAccess::tables(plan), false, audio, {}, lengths}, gradients,
                       {audio_gradient, {}}, workspace);
}

/// The workspace for a linear spectrogram of shape [B,bins,F], or any smaller, forward or backward.
template <class Where>
std::int64_t mel_from_linear_workspace_bytes(Where where, const MelPlan<SpaceOf<Where>>& plan,
                                             const Shape<3>& linear_shape) {
  detail::check_mel_shape(detail::Check("mel_from_linear_workspace_bytes"), linear_shape[0],
                          linear_shape[2]);
  return detail::mel_bytes(where, detail::MelPlanAccess::tables(plan), linear_shape[0],
                           linear_shape[2]);
}

/// The mel and MFCCs of a stored linear spectrogram [B,bins,F], which is not compressed.
template <class Where>
void mel_from_linear(Where where, const MelPlan<SpaceOf<Where>>& plan,
                     RealInput<3, SpaceOf<Where>> linear,
                     const Lengths<SpaceOf<Where>>& frame_lengths,
                     const MelOutput<SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace) {
  detail::run_forward(detail::Check("mel_from_linear"), where,
                      {detail::MelPlanAccess::tables(plan), true, {}, linear, frame_lengths}, out,
                      workspace);
}

template <class Where>
void mel_from_linear_backward(Where where, const MelPlan<SpaceOf<Where>>& plan,
                              RealInput<3, SpaceOf<Where>> linear,
                              const Lengths<SpaceOf<Where>>& frame_lengths,
                              const MelGradients<SpaceOf<Where>>& gradients,
                              View<float, 3, SpaceOf<Where>> linear_gradient,
                              Workspace<SpaceOf<Where>> workspace) {
  const detail::Check check("mel_from_linear_backward");
  check.output("linear_gradient", linear_gradient, linear.shape());
  detail::run_backward(check, where,
                       {detail::MelPlanAccess::tables(plan), true, {}, linear, frame_lengths},
                       gradients, {{}, linear_gradient}, workspace);
}

}  // namespace fasttts
