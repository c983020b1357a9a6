// Attention on the CPU. A task takes one block of queries, and loops over the blocks of keys with
// an online softmax.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/forward.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "attention/scores-inl.hpp"
#include "attention/scratch.hpp"
#include "core/thread_pool.hpp"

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
void normalize(const AttentionProblem<Host>& problem, Matrix state) {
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

/// Leaves the tokens `own` in the scratch's state, as they are saved.
void attend_block(const AttentionHead& head, Span own, const AttendScratch& scratch) {
  const AttentionProblem<Host>& problem = head.problem;
  const int channels = problem.channels;
  const Matrix rel_keys = head.table(problem.rel_keys, scratch.rel_keys);
  const Matrix rel_values = head.table(problem.rel_values, scratch.rel_values);
  const Matrix queries =
      pack_panels(head.rows(problem.queries, own).transposed(0, 1), scratch.queries);
  const Matrix state = scratch.state.sliced(1, 0, padded_columns(own.size()));
  fill(state, 0);
  fill(state.sliced(0, channels, channels + 1), lowest_maximum);

  each_part(problem.reach.of(own, head.length), block_tokens, [&](Span others) {
    const Matrix keys = pack_matrix(head.rows(problem.keys, others), scratch.keys);
    const Matrix values =
        pack_matrix(head.rows(problem.values, others).transposed(0, 1), scratch.values);
    each_part(own, group_queries, [&](Span group) {
      if (!problem.reach.has_any(group, others)) return;
      const auto of_group = [&](Matrix matrix) {
        return matrix.sliced(1, group.begin - own.begin, group.end - own.begin);
      };
      const ScoreBlock block(head, scratch, others, group);
      const Matrix cells = block.cells_in(scratch.scores);
      block.dots(keys, rel_keys, of_group(queries), cells);
      block.bias_and_mask(cells);
      (problem.dropout.is_on() ? take_scores<true> : take_scores<false>)(problem, block, cells,
                                                                         of_group(state));
      multiply(values, cells, of_group(state), Product::adds);
      if (block.meets_band())
        multiply(rel_values.transposed(0, 1), block.band_of(cells), of_group(state), Product::adds);
    });
  });
  normalize(problem, state.sliced(1, 0, own.size()));
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(attend_block);

namespace {

int blocks_of(const AttentionProblem<Host>& problem) {
  return ceil_div(problem.tokens, block_tokens);
}
std::int64_t tasks_of(const AttentionProblem<Host>& problem) {
  return problem.batch * problem.heads * blocks_of(problem);
}

}  // namespace

std::int64_t attention_bytes(Cpu where, const AttentionProblem<Host>& problem) {
  return worker_count(where, tasks_of(problem)) * scratch_bytes<AttendScratch>(problem);
}

void attend(Cpu where, const AttentionProblem<Host>& problem, const AttentionOutputs<Host>& out,
            std::byte* workspace) {
  for (std::int64_t item = 0; item < problem.batch && out.status.data() != nullptr; ++item)
    out.status(item) = problem.status_of(length_of(problem.lengths, item, problem.tokens));

  const auto run = [&](std::int64_t task, const AttendScratch& scratch) {
    const AttentionHead head{problem, task / blocks_of(problem)};
    const int first = static_cast<int>(task % blocks_of(problem)) * block_tokens;
    const Span all{first, std::min(first + block_tokens, problem.tokens)};
    const Span own{first, std::clamp(head.length, all.begin, all.end)};
    if (own.size() > 0) HWY_DYNAMIC_DISPATCH(attend_block)(head, own, scratch);

    const auto put = [&](int rows, const RealOutput<2, Host>& to) {
      convert(corner(scratch.state, rows, own.size()), to);
      pad(to, rows, own.size());
    };
    put(problem.channels, head.rows(out.output, all).transposed(0, 1));
    if (out.saved.data() != nullptr)
      put(problem.channels + 2, head.saved(out.saved.data()).sliced(1, all.begin, all.end));
  };
  for_each_item<AttendScratch>(where, tasks_of(problem), workspace, problem, run);
}

}  // namespace fasttts::detail
#endif
