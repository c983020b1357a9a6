#pragma once

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/lengths.hpp"
#include "fasttts/core/status.hpp"

namespace fasttts {

/// The beta-binomial's number of trials, for an item of T tokens.
enum class Trials {
  tokens_less_one,  ///< NeMo. Each frame's probabilities add up to 1.
  tokens,           ///< Coqui and JETS. The last outcome has no token, and is left out.
};

struct PriorOptions {
  float scale = 1;  ///< From 1e-6 to 1e6. A smaller one gives a wider prior.
  Trials trials = Trials::tokens_less_one;
  bool log = false;  ///< Gives log-probabilities, which stay finite far from the diagonal.
};

/// The diagonal prior of RAD-TTS. For an item of F frames, prior[f,t] is the probability of t under
/// a beta-binomial with alpha = scale * (f + 1) and beta = scale * (F - f).
///
/// `prior` is [B,F,T], with any strides, and its padding is written as zero. `status` is optional.
/// Throws `Error` if shapes disagree or the scale is out of range. With `Cuda` it is one launch,
/// and does not wait.
template <class Where>
void beta_binomial_prior(Where where, const Lengths<SpaceOf<Where>>& frame_lengths,
                         const Lengths<SpaceOf<Where>>& token_lengths,
                         RealOutput<3, SpaceOf<Where>> prior,
                         View<Status, 1, SpaceOf<Where>> status = {},
                         const PriorOptions& options = {});

}  // namespace fasttts

#include "fasttts/alignment/detail/prior.hpp"
