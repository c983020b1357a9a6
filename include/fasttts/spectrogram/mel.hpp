// Spectrograms of a ragged batch, as `MelOptions` defines them. The arithmetic is float32.
//
// Each function throws `Error` if shapes disagree, the workspace is too small, or a clip's row is
// longer than 2e9. With `Cuda` each is one launch, or two with a dynamic range or MFCCs, and does
// not wait.
#pragma once

#include <cstdint>

#include "fasttts/core/lengths.hpp"
#include "fasttts/core/workspace.hpp"
#include "fasttts/spectrogram/plan.hpp"
#include "fasttts/spectrogram/types.hpp"

namespace fasttts {

/// The workspace for audio of shape [B,N], or any smaller shape, forward or backward.
template <class Where>
std::int64_t mel_workspace_bytes(Where where, const MelPlan<SpaceOf<Where>>& plan,
                                 const Shape<2>& audio_shape);

/// Writes whichever features `out` has views for, in one pass. F is `plan.frames(N)`.
///
/// `audio` may have any strides, and samples past a clip's length may hold anything. Each clip is
/// padded at its own end, by repeated reflection if it is shorter than the padding, and gives the
/// same bits alone as in any batch. A clip too short for one frame (`Status::empty`), or with a
/// length outside [0,N] (`Status::bad_length`), gives no frames.
template <class Where>
void mel_spectrogram(Where where, const MelPlan<SpaceOf<Where>>& plan, Audio<SpaceOf<Where>> audio,
                     const Lengths<SpaceOf<Where>>& lengths, const MelOutput<SpaceOf<Where>>& out,
                     Workspace<SpaceOf<Where>> workspace);

/// The rows of `MelOutput::levels` that a gradient through these features needs. It is 0 unless the
/// plan has a dynamic range or MFCCs are wanted.
template <class Space>
int mel_level_rows(const MelPlan<Space>& plan, bool with_linear, bool with_mfcc);

/// From the gradients of features to that of the samples, [B,N], with zeros for its padding. It
/// computes the FFT again, and gives the same bits every time. A bin of exactly zero, as in
/// silence, passes no gradient through its square root.
template <class Where>
void mel_spectrogram_backward(Where where, const MelPlan<SpaceOf<Where>>& plan,
                              Audio<SpaceOf<Where>> audio, const Lengths<SpaceOf<Where>>& lengths,
                              const MelGradients<SpaceOf<Where>>& gradients,
                              View<float, 2, SpaceOf<Where>> audio_gradient,
                              Workspace<SpaceOf<Where>> workspace);

/// The workspace for a linear spectrogram of shape [B,bins,F], or any smaller, forward or backward.
template <class Where>
std::int64_t mel_from_linear_workspace_bytes(Where where, const MelPlan<SpaceOf<Where>>& plan,
                                             const Shape<3>& linear_shape);

/// The mel and MFCCs of a stored linear spectrogram [B,bins,F], which is not compressed.
template <class Where>
void mel_from_linear(Where where, const MelPlan<SpaceOf<Where>>& plan,
                     RealInput<3, SpaceOf<Where>> linear,
                     const Lengths<SpaceOf<Where>>& frame_lengths,
                     const MelOutput<SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace);

template <class Where>
void mel_from_linear_backward(Where where, const MelPlan<SpaceOf<Where>>& plan,
                              RealInput<3, SpaceOf<Where>> linear,
                              const Lengths<SpaceOf<Where>>& frame_lengths,
                              const MelGradients<SpaceOf<Where>>& gradients,
                              View<float, 3, SpaceOf<Where>> linear_gradient,
                              Workspace<SpaceOf<Where>> workspace);

}  // namespace fasttts

#include "fasttts/spectrogram/detail/mel.hpp"
