// The beta-binomial prior on the CPU, with one frame in each SIMD lane. Its log-probabilities are
// running sums of the logs of ratios: a difference of lgammas would lose four digits in float32.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "alignment/prior.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// Per-target headers follow highway.h.
#include <hwy/contrib/math/math-inl.h>

#include <algorithm>

#include "core/matrix.hpp"
#include "core/simd-inl.hpp"
#include "core/thread_pool.hpp"
#include "fasttts/alignment/prior.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// Kahan's summation, since the sum passes through values far larger than those that matter.
HWY_INLINE void add_log(Vector numerator, Vector denominator, Vector& sum, Vector& excess) {
  const Vector term = hn::Sub(hn::Log(floats, hn::Div(numerator, denominator)), excess);
  const Vector next = hn::Add(sum, term);
  excess = hn::Sub(hn::Sub(next, sum), term);
  sum = next;
}

void prior_item(const PriorProblem<Host>& problem, const RealOutput<2, Host>& prior,
                ItemSize size) {
  constexpr int tile_tokens = 64;
  HWY_ALIGN float tile[tile_tokens][lanes];
  const Matrix transposed(&tile[0][0], {lanes, tile_tokens}, {1, lanes});
  const int trials = problem.trials(size.tokens);
  const auto number = [](int value) HWY_ATTR { return splat(static_cast<float>(value)); };

  for (int first = 0; first < size.frames; first += lanes) {
    const int rows = std::min(lanes, size.frames - first);
    const Vector frame =
        hn::Min(hn::Add(number(first), hn::Iota(floats, 0)), number(size.frames - 1));
    const Vector alpha = hn::Mul(splat(problem.options.scale), hn::Add(frame, splat(1)));
    const Vector beta = hn::Mul(splat(problem.options.scale), hn::Sub(number(size.frames), frame));
    Vector sum = splat(0);
    Vector excess = splat(0);
    for (int j = 0; j < trials; ++j) {
      const Vector failures = hn::Add(beta, number(j));
      add_log(failures, hn::Add(alpha, failures), sum, excess);
    }
    for (int k = 0; k < size.tokens; ++k) {
      if (k > 0) {
        add_log(hn::Mul(number(trials - k + 1), hn::Add(alpha, number(k - 1))),
                hn::Mul(number(k), hn::Add(beta, number(trials - k))), sum, excess);
      }
      const int column = k % tile_tokens;
      store_floats(problem.options.log ? sum : hn::Exp(floats, sum), tile[column]);
      if (column == tile_tokens - 1 || k == size.tokens - 1) {
        convert(corner(transposed, rows, column + 1),
                prior.sliced(0, first, first + rows).sliced(1, k - column, k + 1));
      }
    }
  }
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(prior_item);

void write_prior(Cpu where, const PriorProblem<Host>& problem) {
  const std::int64_t batch = problem.ragged.batch();
  parallel_for(worker_count(where, batch), batch, [&](std::int64_t item, int /*worker*/) {
    const ItemSize size = size_of(problem.ragged, item);
    if (problem.status.data() != nullptr) problem.status(item) = size.status;
    HWY_DYNAMIC_DISPATCH(prior_item)(problem, problem.prior[item], size);
    pad(problem.prior[item], size.frames, size.tokens);
  });
}

}  // namespace fasttts::detail
#endif
