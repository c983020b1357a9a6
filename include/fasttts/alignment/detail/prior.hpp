// The definitions for <fasttts/alignment/prior.hpp>, and what its CPU and CUDA paths share.
#pragma once

#include "fasttts/alignment/detail/shape.hpp"
#include "fasttts/alignment/prior.hpp"

namespace fasttts {
namespace detail {

template <class Space>
struct PriorProblem {
  Ragged<Space> ragged;
  RealOutput<3, Space> prior;
  View<Status, 1, Space> status;
  PriorOptions options;

  constexpr int trials(int tokens) const {
    return options.trials == Trials::tokens ? tokens : tokens - 1;
  }
};

void write_prior(Cpu where, const PriorProblem<Host>& problem);
void write_prior(Cuda where, const PriorProblem<Device>& problem);

}  // namespace detail

template <class Where>
void beta_binomial_prior(Where where, const Lengths<SpaceOf<Where>>& frame_lengths,
                         const Lengths<SpaceOf<Where>>& token_lengths,
                         RealOutput<3, SpaceOf<Where>> prior,
                         View<Status, 1, SpaceOf<Where>> status, const PriorOptions& options) {
  const detail::PriorProblem<SpaceOf<Where>> problem{
      {prior.shape(), frame_lengths, token_lengths}, prior, status, options};
  const detail::Check check("beta_binomial_prior");
  detail::check_ragged(check, problem.ragged);
  check.output("prior", prior, prior.shape());
  check.optional_output("status", status, {prior.extent(0)});
  check.range("scale", options.scale, 1e-6F, 1e6F);
  if (prior.extent(0) > 0) detail::write_prior(where, problem);
}

}  // namespace fasttts
