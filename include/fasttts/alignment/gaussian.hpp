// The scores of Glow-TTS and VITS:
//
//     scores[f,t] = sum over c of ln N(frames[c,f]; mean[c,t], exp(log_std[c,t])) + terms.
//
// Each function throws `Error` if shapes disagree or the workspace is too small, and has the limits
// of `align`. Each workspace also serves any smaller shapes. With `Cuda` none of them waits.
#pragma once

#include <cstdint>

#include "fasttts/alignment/gaussian_problem.hpp"

namespace fasttts {

template <class Where>
std::int64_t gaussian_scores_workspace_bytes(Where where, const Gaussians<SpaceOf<Where>>& inputs) {
  return detail::gaussian_bytes("gaussian_scores_workspace_bytes", where, inputs,
                                detail::GaussianUse::scores);
}

/// Writes `scores` [B,F,T], which must be contiguous along frames or along tokens. Padding is
/// written as zero if the item's own values are finite. `status` is [B], and optional. With `Cuda`
/// it is one launch and one cuBLAS product.
template <class Where>
void gaussian_scores(Where where, const Blas<SpaceOf<Where>>& blas,
                     const Gaussians<SpaceOf<Where>>& inputs,
                     const ScoreTerms<SpaceOf<Where>>& terms, View<float, 3, SpaceOf<Where>> scores,
                     View<Status, 1, SpaceOf<Where>> status, Workspace<SpaceOf<Where>> workspace) {
  const detail::Check check("gaussian_scores");
  const auto problem = detail::checked(check, inputs, terms);
  check.output("scores", scores, problem.ragged.shape);
  check.that(scores.size() == 0 || detail::is_row_major(scores) ||
                 detail::is_row_major(scores.transposed(1, 2)),
             "scores has strides ", detail::Printed<3>{scores.strides()},
             ", but must be contiguous along frames or along tokens");
  check.optional_output("status", status, {problem.ragged.batch()});
  check.workspace(workspace,
                  detail::gaussian_scratch_bytes(where, problem, detail::GaussianUse::scores));
  if (problem.ragged.batch() == 0) return;
  detail::score_gaussians(where, blas, problem, scores, status, workspace.data());
}

template <class Where>
std::int64_t gaussian_align_workspace_bytes(Where where, const Gaussians<SpaceOf<Where>>& inputs) {
  return detail::gaussian_bytes("gaussian_align_workspace_bytes", where, inputs,
                                detail::GaussianUse::align);
}

/// `gaussian_scores` and then `align`. On a GPU cuBLAS may round the two ways differently.
/// `Cpu` scores a few frames at a time,
/// and only the cells that a path can reach, so it never holds the matrix. `Cuda` keeps the matrix
/// in the workspace.
template <class Where>
void gaussian_align(Where where, const Blas<SpaceOf<Where>>& blas,
                    const Gaussians<SpaceOf<Where>>& inputs,
                    const ScoreTerms<SpaceOf<Where>>& terms, const Alignment<SpaceOf<Where>>& out,
                    Workspace<SpaceOf<Where>> workspace, const AlignOptions& options = {}) {
  const detail::Check check("gaussian_align");
  const auto problem = detail::checked(check, inputs, terms);
  detail::check_alignment(check, out, problem.ragged.shape);
  check.workspace(workspace,
                  detail::gaussian_scratch_bytes(where, problem, detail::GaussianUse::align));
  if (problem.ragged.batch() == 0) return;
  detail::search_gaussians(where, blas, problem, out, options.ties, workspace.data());
}

template <class Where>
std::int64_t gaussian_scores_backward_workspace_bytes(Where where,
                                                      const Gaussians<SpaceOf<Where>>& inputs) {
  return detail::gaussian_bytes("gaussian_scores_backward_workspace_bytes", where, inputs,
                                detail::GaussianUse::backward);
}

/// From the gradient of the scores [B,F,T], whose padding may hold anything, to those of the
/// inputs. With `Cuda` it is two launches and up to two cuBLAS products.
template <class Where>
void gaussian_scores_backward(Where where, const Blas<SpaceOf<Where>>& blas,
                              const Gaussians<SpaceOf<Where>>& inputs,
                              RealInput<3, SpaceOf<Where>> gradient,
                              const GaussianGradients<SpaceOf<Where>>& out,
                              Workspace<SpaceOf<Where>> workspace) {
  const detail::Check check("gaussian_scores_backward");
  const auto problem = detail::checked(check, inputs, {});
  check.input("gradient", gradient, problem.ragged.shape);
  check.optional_output("the gradient of frames", out.frames, inputs.frames.shape());
  check.optional_output("the gradient of mean", out.mean, inputs.mean.shape());
  check.optional_output("the gradient of log_std", out.log_std, inputs.log_std.shape());
  check.workspace(workspace,
                  detail::gaussian_scratch_bytes(where, problem, detail::GaussianUse::backward));
  if (problem.ragged.batch() == 0) return;
  detail::differentiate_gaussians(where, blas, problem, gradient, out, workspace.data());
}

}  // namespace fasttts
