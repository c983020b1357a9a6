// Distances between two batches of spectrograms, [B,rows,F], over the frames within their lengths.
// A length outside [0,F] counts as no frames, and a batch with no frames has losses of zero.
#pragma once

#include <cstdint>

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/lengths.hpp"
#include "fasttts/core/workspace.hpp"

namespace fasttts {

/// Each gives two losses, of a prediction x and its target y.
enum class SpectralLoss {
  l1,    ///< mean |x - y|, and 0. On mels it is the loss of HiFi-GAN and VITS.
  stft,  ///< ||x - y|| / ||y||, and mean |ln x - ln y|. On positive magnitudes it is one resolution
         ///< of Parallel WaveGAN's loss.
};

template <class Space>
struct SpectrogramPair {
  RealInput<3, Space> prediction;
  RealInput<3, Space> target;
  Lengths<Space> frame_lengths;
  SpectralLoss kind;
};

template <class Where>
std::int64_t spectral_loss_workspace_bytes(Where where, const Shape<3>& shape);

/// Writes `terms` [4]: the two losses, and then two numbers that their gradient needs. Throws
/// `Error` if shapes disagree or the workspace is too small. With `Cuda` it is two launches, and
/// does not wait.
template <class Where>
void spectral_loss(Where where, const SpectrogramPair<SpaceOf<Where>>& pair,
                   View<float, 1, SpaceOf<Where>> terms, Workspace<SpaceOf<Where>> workspace);

/// The gradient, with respect to the prediction, of the sum of the two losses times their `weights`
/// [2]. Its padding is zero. With `Cuda` it is one launch.
template <class Where>
void spectral_loss_backward(Where where, const SpectrogramPair<SpaceOf<Where>>& pair,
                            View<const float, 1, SpaceOf<Where>> terms,
                            View<const float, 1, SpaceOf<Where>> weights,
                            RealOutput<3, SpaceOf<Where>> gradient);

}  // namespace fasttts

#include "fasttts/spectrogram/detail/loss.hpp"
