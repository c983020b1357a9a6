// The scores of Glow-TTS and VITS:
//
//     scores[f,t] = sum over c of ln N(frames[c,f]; mean[c,t], exp(log_std[c,t])) + terms.
//
// Each function throws `Error` if shapes disagree or the workspace is too small, and has the limits
// of `align`. Each workspace also serves any smaller shapes. With `Cuda` none of them waits.
#pragma once

#include <cstdint>

#include "fasttts/alignment/types.hpp"
#include "fasttts/core/any_view.hpp"
#include "fasttts/core/blas.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/lengths.hpp"
#include "fasttts/core/status.hpp"
#include "fasttts/core/workspace.hpp"

namespace fasttts {

/// Frames, and a diagonal Gaussian for each token. The views may have any strides.
template <class Space>
struct Gaussians {
  RealInput<3, Space> frames;     ///< [B,C,F]
  RealInput<3, Space> mean;       ///< [B,C,T]
  RealInput<3, Space> log_std{};  ///< [B,C,T]. Without it the variance is 1, at half the cost.
  Lengths<Space> frame_lengths{};
  Lengths<Space> token_lengths{};
};

/// What is added to the scores. Each is optional.
template <class Space>
struct ScoreTerms {
  RealInput<3, Space> prior{};  ///< [B,F,T], as log-probabilities

  /// [1]: the standard deviation of VITS2's normal noise. It is in memory, like the seed, so that
  /// the host need not know it and a captured graph can change it.
  RealInput<1, Space> noise_scale{};
  IntegerInput<1, Space> noise_seed{};  ///< [1]. One seed gives the same noise on any processor.
};

/// Each gradient has the shape of its input, and is optional.
template <class Space>
struct GaussianGradients {
  RealOutput<3, Space> frames{};
  RealOutput<3, Space> mean{};
  RealOutput<3, Space> log_std{};
};

template <class Where>
std::int64_t gaussian_scores_workspace_bytes(Where where, const Gaussians<SpaceOf<Where>>& inputs);

/// Writes `scores` [B,F,T], which must be contiguous along frames or along tokens. Padding is
/// written as zero if the item's own values are finite. `status` is [B], and optional. With `Cuda`
/// it is one launch and one cuBLAS product.
template <class Where>
void gaussian_scores(Where where, const Blas<SpaceOf<Where>>& blas,
                     const Gaussians<SpaceOf<Where>>& inputs,
                     const ScoreTerms<SpaceOf<Where>>& terms, View<float, 3, SpaceOf<Where>> scores,
                     View<Status, 1, SpaceOf<Where>> status, Workspace<SpaceOf<Where>> workspace);

template <class Where>
std::int64_t gaussian_align_workspace_bytes(Where where, const Gaussians<SpaceOf<Where>>& inputs);

/// Does the work of `gaussian_scores` and then `align`. On a GPU, cuBLAS may round the scores
/// differently than it does for those two calls. `Cpu` scores a few frames at a time, and only the
/// cells that a path can reach, so it never holds the matrix. `Cuda` keeps the matrix in the
/// workspace.
template <class Where>
void gaussian_align(Where where, const Blas<SpaceOf<Where>>& blas,
                    const Gaussians<SpaceOf<Where>>& inputs,
                    const ScoreTerms<SpaceOf<Where>>& terms, const Alignment<SpaceOf<Where>>& out,
                    Workspace<SpaceOf<Where>> workspace, const AlignOptions& options = {});

template <class Where>
std::int64_t gaussian_scores_backward_workspace_bytes(Where where,
                                                      const Gaussians<SpaceOf<Where>>& inputs);

/// From the gradient of the scores [B,F,T], whose padding may hold anything, to those of the
/// inputs. With `Cuda` it is two launches and up to two cuBLAS products.
template <class Where>
void gaussian_scores_backward(Where where, const Blas<SpaceOf<Where>>& blas,
                              const Gaussians<SpaceOf<Where>>& inputs,
                              RealInput<3, SpaceOf<Where>> gradient,
                              const GaussianGradients<SpaceOf<Where>>& out,
                              Workspace<SpaceOf<Where>> workspace);

}  // namespace fasttts

#include "fasttts/alignment/detail/gaussian.hpp"
