// The definitions for <fasttts/alignment/gaussian.hpp>, and what its CPU and CUDA paths share.
//
// With p = exp(-2 log_std), a score is the dot product of a column for its frame and one for its
// token:
//
//     rows                 frame    token
//     C                    x        mean * p
//     1                    1        -sum(log_std + mean^2 * p / 2 + ln(2 pi) / 2)
//     C, or 1 if p is 1    x^2      -p / 2                 (for one row, x^2 is summed)
#pragma once

#include <cstddef>
#include <cstdint>

#include "fasttts/alignment/detail/search.hpp"
#include "fasttts/alignment/gaussian.hpp"

namespace fasttts {
namespace detail {

inline constexpr float half_ln_two_pi = 0.918938533204672742F;

template <class Space>
struct GaussianProblem {
  Ragged<Space> ragged;
  RealInput<3, Space> frames;
  RealInput<3, Space> mean;
  RealInput<3, Space> log_std;
  ScoreTerms<Space> terms;

  GaussianProblem(const Gaussians<Space>& inputs, const ScoreTerms<Space>& added)
      : ragged{{inputs.frames.extent(0), inputs.frames.extent(2), inputs.mean.extent(2)},
               inputs.frame_lengths,
               inputs.token_lengths},
        frames(inputs.frames),
        mean(inputs.mean),
        log_std(inputs.log_std),
        terms(added) {}

  constexpr int channels() const { return static_cast<int>(frames.extent(1)); }
  constexpr bool unit_variance() const { return log_std.data() == nullptr; }
  constexpr bool has_prior() const { return terms.prior.data() != nullptr; }
  constexpr bool has_noise() const { return terms.noise_scale.data() != nullptr; }
  constexpr int bias_row() const { return channels(); }
  constexpr int square_row(int channel) const {
    return channels() + 1 + (unit_variance() ? 0 : channel);
  }
  constexpr int depth() const { return channels() + 1 + (unit_variance() ? 1 : channels()); }
};

template <class Space>
GaussianProblem<Space> checked(const Check& check, const Gaussians<Space>& inputs,
                               const ScoreTerms<Space>& terms) {
  const GaussianProblem<Space> problem(inputs, terms);
  check_ragged(check, problem.ragged);
  check_channels(check, inputs.frames.extent(1));
  check.input("frames", inputs.frames);
  check.input("mean", inputs.mean,
              {problem.ragged.batch(), problem.channels(), problem.ragged.tokens()});
  if (!problem.unit_variance()) check.input("log_std", inputs.log_std, inputs.mean.shape());
  if (problem.has_prior()) check.input("prior", terms.prior, problem.ragged.shape);
  if (problem.has_noise()) {
    check.input("noise_scale", terms.noise_scale, {1});
    check.input("noise_seed", terms.noise_seed, {1});
  }
  return problem;
}

/// Whether the rows of each matrix are contiguous and apart, as a BLAS needs them.
template <class Space>
constexpr bool is_row_major(const View<float, 3, Space>& matrices) {
  return (matrices.extent(2) <= 1 || matrices.stride(2) == 1) &&
         (matrices.extent(1) <= 1 ||
          (matrices.stride(1) >= matrices.extent(2) && matrices.stride(1) <= INT32_MAX)) &&
         (matrices.extent(0) <= 1 || matrices.stride(0) > 0);
}

enum class GaussianUse { scores, align, backward };

std::int64_t gaussian_scratch_bytes(Cpu where, const GaussianProblem<Host>& problem,
                                    GaussianUse use);
std::int64_t gaussian_scratch_bytes(Cuda where, const GaussianProblem<Device>& problem,
                                    GaussianUse use);

void score_gaussians(Cpu where, const Blas<Host>& blas, const GaussianProblem<Host>& problem,
                     HostView<float, 3> scores, HostView<Status, 1> status, std::byte* workspace);
void score_gaussians(Cuda where, const Blas<Device>& blas, const GaussianProblem<Device>& problem,
                     DeviceView<float, 3> scores, DeviceView<Status, 1> status,
                     std::byte* workspace);

void search_gaussians(Cpu where, const Blas<Host>& blas, const GaussianProblem<Host>& problem,
                      const Alignment<Host>& out, Ties ties, std::byte* workspace);
void search_gaussians(Cuda where, const Blas<Device>& blas, const GaussianProblem<Device>& problem,
                      const Alignment<Device>& out, Ties ties, std::byte* workspace);

void gaussians_backward(Cpu where, const Blas<Host>& blas, const GaussianProblem<Host>& problem,
                        RealInput<3, Host> gradient, const GaussianGradients<Host>& out,
                        std::byte* workspace);
void gaussians_backward(Cuda where, const Blas<Device>& blas,
                        const GaussianProblem<Device>& problem, RealInput<3, Device> gradient,
                        const GaussianGradients<Device>& out, std::byte* workspace);

template <class Where>
std::int64_t gaussian_bytes(const char* operation, Where where,
                            const Gaussians<SpaceOf<Where>>& inputs, GaussianUse use) {
  return gaussian_scratch_bytes(where, checked(Check(operation), inputs, {}), use);
}

}  // namespace detail

template <class Where>
std::int64_t gaussian_scores_workspace_bytes(Where where, const Gaussians<SpaceOf<Where>>& inputs) {
  return detail::gaussian_bytes("gaussian_scores_workspace_bytes", where, inputs,
                                detail::GaussianUse::scores);
}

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

template <class Where>
void gaussian_align(Where where, const Blas<SpaceOf<Where>>& blas,
                    const Gaussians<SpaceOf<Where>>& inputs,
                    const ScoreTerms<SpaceOf<Where>>& terms, const Alignment<SpaceOf<Where>>& out,
                    Workspace<SpaceOf<Where>> workspace, const AlignOptions& options) {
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
  detail::gaussians_backward(where, blas, problem, gradient, out, workspace.data());
}

}  // namespace fasttts
