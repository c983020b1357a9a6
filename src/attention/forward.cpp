// Attention on the CPU. A task takes one block of queries, and loops over the blocks of keys with
// an online softmax.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/forward.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "attention/query_blocks.hpp"
#include "attention/scratch.hpp"
#include "attention/softmax-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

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

std::int64_t attention_bytes(Cpu where, const AttentionProblem<Host>& problem) {
  return worker_count(where, query_blocks(problem)) * scratch_bytes<AttendScratch>(problem);
}

void attend(Cpu where, const AttentionProblem<Host>& problem, const AttentionOutputs<Host>& out,
            std::byte* workspace) {
  const auto run = [](const AttentionHead& head, Span own, const AttendScratch& scratch) {
    HWY_DYNAMIC_DISPATCH(attend_block)(head, own, scratch);
  };
  each_query_block<AttendScratch>(where, problem, out, workspace, run);
}

}  // namespace fasttts::detail
#endif
