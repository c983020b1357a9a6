// What the CPU and CUDA Gaussian scores share.
//
// With p = exp(-2 log_std), a score is the dot product of a column for its frame and one for its
// token:
//
//     rows                 frame    token
//     C                    x        mean * p
//     1                    1        -sum(log_std + mean^2 * p / 2 + ln(2 pi) / 2)
//     C, or 1 if p is 1    x^2      -p / 2                 (for one row, x^2 is summed)
#pragma once

#include <cstdint>

#include "fasttts/alignment/search_problem.hpp"
#include "fasttts/core/any_view.hpp"
#include "fasttts/core/blas.hpp"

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

/// Each has the shape of its input, and is optional.
template <class Space>
struct GaussianGradients {
  RealOutput<3, Space> frames{};
  RealOutput<3, Space> mean{};
  RealOutput<3, Space> log_std{};
};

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

void differentiate_gaussians(Cpu where, const Blas<Host>& blas,
                             const GaussianProblem<Host>& problem, RealInput<3, Host> gradient,
                             const GaussianGradients<Host>& out, std::byte* workspace);
void differentiate_gaussians(Cuda where, const Blas<Device>& blas,
                             const GaussianProblem<Device>& problem, RealInput<3, Device> gradient,
                             const GaussianGradients<Device>& out, std::byte* workspace);

template <class Where>
std::int64_t gaussian_bytes(const char* operation, Where where,
                            const Gaussians<SpaceOf<Where>>& inputs, GaussianUse use) {
  return gaussian_scratch_bytes(where, checked(Check(operation), inputs, {}), use);
}

}  // namespace detail
}  // namespace fasttts
