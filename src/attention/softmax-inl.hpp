// The online softmax of a block of scores, and its gradient. Included once for each SIMD target.
#if defined(FASTTTS_ATTENTION_SOFTMAX_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_ATTENTION_SOFTMAX_INL
#undef FASTTTS_ATTENTION_SOFTMAX_INL
#else
#define FASTTTS_ATTENTION_SOFTMAX_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cmath>

#include "attention/scores-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// One row of a panel. The loops below take its vectors together, so that they use whole cache
/// lines and have several chains of arithmetic in flight.
struct Run {
  static constexpr int count = panel_width / lanes;

  Vector vectors[count];

  HWY_INLINE Vector& operator[](int i) { return vectors[i]; }
  HWY_INLINE Vector operator[](int i) const { return vectors[i]; }
};

HWY_INLINE Run zero_run() {
  Run run;
  for (Vector& each : run.vectors) each = splat(0);
  return run;
}

HWY_INLINE Run load_run(const float* from) {
  Run run;
  for (int i = 0; i < Run::count; ++i) run[i] = load_floats(from + i * lanes);
  return run;
}

HWY_INLINE void store_run(const Run& run, float* to) {
  for (int i = 0; i < Run::count; ++i) store_floats(run[i], to + i * lanes);
}

HWY_INLINE void scale_run(float* cells, const Run& factor) {
  for (int i = 0; i < Run::count; ++i)
    store_floats(hn::Mul(load_floats(cells + i * lanes), factor[i]), cells + i * lanes);
}

/// Turns scores into weights, and brings the group's `state` to the same scale.
template <bool drops>
void take_scores(const AttentionProblem<Host>& problem, const ScoreBlock& block, Matrix scores,
                 Matrix state) {
  const Vector to_exponent = splat(problem.to_exponent);
  const auto keys = static_cast<int>(scores.extent(0));
  for (int query = 0; query < block.columns(); query += panel_width) {
    float* maxima = state.address(problem.channels, query);
    float* totals = state.address(problem.channels + 1, query);
    const Run before = load_run(maxima);
    Run maximum = before;
    for (int key = 0; key < keys; ++key) {
      const Run score = load_run(scores.address(key, 0) + query);
      for (int i = 0; i < Run::count; ++i) maximum[i] = hn::Max(score[i], maximum[i]);
    }
    const auto weights_of = [&](Run score) HWY_ATTR {
      for (int i = 0; i < Run::count; ++i)
        score[i] = hn::Mul(hn::Sub(score[i], maximum[i]), to_exponent);
      exp2_of_nonpositive(score.vectors);
      return score;
    };

    Run total = zero_run();
    for (int key = 0; key < keys; ++key) {
      float* cell = scores.address(key, 0) + query;
      Run weight = weights_of(load_run(cell));
      for (int i = 0; i < Run::count; ++i) {
        total[i] = hn::Add(total[i], weight[i]);
        if (drops) weight[i] = hn::IfThenElseZero(block.kept(key, query + i * lanes), weight[i]);
      }
      store_run(weight, cell);
    }

    const Run factor = weights_of(before);
    const bool has_sums = std::any_of(totals, totals + panel_width, [](float x) { return x != 0; });
    for (int channel = 0; has_sums && channel < problem.channels; ++channel)
      scale_run(state.address(channel, 0) + query, factor);
    for (int i = 0; i < Run::count; ++i)
      total[i] = hn::MulAdd(load_floats(totals + i * lanes), factor[i], total[i]);
    store_run(total, totals);
    store_run(maximum, maxima);
  }
}

/// Leaves the output in the state, and the totals as logarithms.
inline void normalize(const AttentionProblem<Host>& problem, Matrix state) {
  for (int query = 0; query < state.extent(1); query += panel_width) {
    Run factor = load_run(state.address(problem.channels + 1, query));
    for (Vector& total : factor.vectors) total = hn::Div(splat(problem.dropout.gain), total);
    for (int channel = 0; channel < problem.channels; ++channel)
      scale_run(state.address(channel, 0) + query, factor);
  }
  for (int query = 0; query < state.extent(1); ++query)
    state(problem.channels + 1, query) = std::log2(state(problem.channels + 1, query));
}

/// Turns `scores` into weights, and `grads` from the weights' gradients into the scores' gradients.
/// The scale and the dropout gain are applied here, so that the products after it need neither.
template <bool drops>
void softmax_backward(const AttentionProblem<Host>& problem, const ScoreBlock& block,
                      ConstMatrix saved, Matrix gradient, Matrix scores, Matrix grads) {
  const Vector to_exponent = splat(problem.to_exponent);
  const Vector scale = splat(problem.scale);
  const Vector gain = splat(problem.dropout.gain);
  for (int query = 0; query < block.columns(); query += panel_width) {
    const auto at = [query](auto matrix, int row) { return matrix.address(row, 0) + query; };
    Run mean = zero_run();
    for (int channel = 0; channel < problem.channels; ++channel) {
      const Run left = load_run(at(gradient, channel));
      const Run right = load_run(at(saved, channel));
      for (int i = 0; i < Run::count; ++i) mean[i] = hn::MulAdd(left[i], right[i], mean[i]);
    }
    const Run maximum = load_run(at(saved, problem.channels));
    const Run log_sum = load_run(at(saved, problem.channels + 1));

    for (int key = 0; key < scores.extent(0); ++key) {
      Run weight = load_run(at(scores, key));
      for (int i = 0; i < Run::count; ++i)
        weight[i] = hn::MulSub(hn::Sub(weight[i], maximum[i]), to_exponent, log_sum[i]);
      exp2_of_nonpositive(weight.vectors);
      Run grad = load_run(at(grads, key));
      for (int i = 0; i < Run::count; ++i) {
        const Vector factor =
            drops ? hn::IfThenElseZero(block.kept(key, query + i * lanes), gain) : gain;
        const Vector excess =
            drops ? hn::MulSub(grad[i], factor, mean[i]) : hn::Sub(grad[i], mean[i]);
        grad[i] = hn::Mul(hn::Mul(weight[i], scale), excess);
        if (drops) weight[i] = hn::Mul(weight[i], factor);
      }
      store_run(grad, at(grads, key));
      store_run(weight, at(scores, key));
    }
  }
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
