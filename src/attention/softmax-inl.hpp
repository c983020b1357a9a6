// The online softmax of a block of scores, and its gradient. Included once for each SIMD target.
#if defined(FASTTTS_ATTENTION_SOFTMAX_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_ATTENTION_SOFTMAX_INL
#undef FASTTTS_ATTENTION_SOFTMAX_INL
#else
#define FASTTTS_ATTENTION_SOFTMAX_INL
#endif

#include <hwy/highway.h>

#include <cmath>

#include "attention/scores-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// Turns scores into weights, and brings the group's `state` to the same scale.
template <bool drops>
void take_scores(const AttentionProblem<Host>& problem, const ScoreBlock& block, Matrix scores,
                 Matrix state) {
  const Vector to_exponent = splat(problem.to_exponent);
  const auto keys = static_cast<int>(scores.extent(0));
  for (int query = 0; query < block.columns(); query += lanes) {
    float* maxima = state.address(problem.channels, query);
    float* totals = state.address(problem.channels + 1, query);
    Vector maximum = load_floats(maxima);
    for (int key = 0; key < keys; ++key)
      maximum = hn::Max(load_floats(scores.address(key, query)), maximum);

    Vector total = splat(0);
    for (int key = 0; key < keys; ++key) {
      float* cell = scores.address(key, query);
      const Vector weight =
          exp2_of_nonpositive(hn::Mul(hn::Sub(load_floats(cell), maximum), to_exponent));
      total = hn::Add(total, weight);
      store_floats(drops ? hn::IfThenElseZero(block.kept(key, query), weight) : weight, cell);
    }

    const Vector factor =
        exp2_of_nonpositive(hn::Mul(hn::Sub(load_floats(maxima), maximum), to_exponent));
    for (int channel = 0; channel < problem.channels; ++channel) {
      float* sums = state.address(channel, query);
      store_floats(hn::Mul(load_floats(sums), factor), sums);
    }
    store_floats(hn::MulAdd(load_floats(totals), factor, total), totals);
    store_floats(maximum, maxima);
  }
}

/// Leaves the output in the state, and the totals as logarithms.
inline void normalize(const AttentionProblem<Host>& problem, Matrix state) {
  for (int query = 0; query < state.extent(1); query += lanes) {
    const Vector total = load_floats(state.address(problem.channels + 1, query));
    const Vector factor = hn::Div(splat(problem.dropout.gain), total);
    for (int channel = 0; channel < problem.channels; ++channel) {
      float* sums = state.address(channel, query);
      store_floats(hn::Mul(load_floats(sums), factor), sums);
    }
  }
  for (int query = 0; query < state.extent(1); ++query)
    state(problem.channels + 1, query) = std::log2(state(problem.channels + 1, query));
}

/// Turns `scores` into weights, and `grads` from the weights' gradients into the scores' gradients.
/// The scale and the dropout gain are applied here, so that the products after it need neither.
template <bool drops>
void softmax_backward(const AttentionProblem<Host>& problem, const ScoreBlock& block, Matrix saved,
                      Matrix gradient, Matrix scores, Matrix grads) {
  const Vector to_exponent = splat(problem.to_exponent);
  const Vector scale = splat(problem.scale);
  const Vector gain = splat(problem.dropout.gain);
  for (int query = 0; query < block.columns(); query += lanes) {
    const auto at = [query](Matrix matrix, int row) { return matrix.address(row, 0) + query; };
    Vector mean = splat(0);
    for (int channel = 0; channel < problem.channels; ++channel)
      mean = hn::MulAdd(load_floats(at(gradient, channel)), load_floats(at(saved, channel)), mean);
    const Vector maximum = load_floats(at(saved, problem.channels));
    const Vector log_sum = load_floats(at(saved, problem.channels + 1));

    for (int key = 0; key < scores.extent(0); ++key) {
      const Vector weight = exp2_of_nonpositive(
          hn::MulSub(hn::Sub(load_floats(at(scores, key)), maximum), to_exponent, log_sum));
      const Vector factor = drops ? hn::IfThenElseZero(block.kept(key, query), gain) : gain;
      const Vector excess = hn::MulSub(load_floats(at(grads, key)), factor, mean);
      store_floats(hn::Mul(hn::Mul(weight, scale), excess), at(grads, key));
      store_floats(hn::Mul(weight, factor), at(scores, key));
    }
  }
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
