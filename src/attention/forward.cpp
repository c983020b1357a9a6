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

/// Where a group's output and what is saved of it will be written.
Lookahead results_of(const AttentionHead& head, Span group, const AttentionOutputs<Host>& out) {
  const Lookahead output = head.ahead(out.output, group);
  if (out.saved.data() == nullptr) return output;
  const RealOutput<2, Host> saved = head.saved(out.saved.data()).sliced(1, group.begin, group.end);
  return output.then(Lookahead(saved));
}

/// Leaves the tokens `own` in the scratch's state, as they are saved. It only prefetches `out`.
void attend_block(const AttentionHead& head, Span own, const AttentionOutputs<Host>& out,
                  const AttendScratch& scratch) {
  const AttentionProblem<Host>& problem = head.problem;
  const int channels = problem.channels;
  const Matrix rel_keys = head.table(problem.rel_keys, scratch.rel_keys);
  const Matrix rel_values = head.table(problem.rel_values, scratch.rel_values);
  const Matrix state = scratch.state.sliced(1, 0, padded_columns(own.size()));
  fill(state, 0);
  fill(state.sliced(0, channels, channels + 1), lowest_maximum);

  const Span reached = problem.reach.of(own, head.length);
  each_part(reached, block_tokens, [&](Span others) {
    const ConstMatrix keys = in_place_or_packed(head.rows(problem.keys, others), scratch.keys);
    const ConstMatrix values =
        in_place_or_packed(head.rows(problem.values, others), scratch.values.transposed(0, 1));
    const bool is_first = others.begin <= reached.begin;
    const bool is_last = others.end == reached.end;
    each_part(own, group_queries, [&](Span group) {
      const auto of_group = [&](Matrix matrix) {
        return matrix.sliced(1, group.begin - own.begin, group.end - own.begin);
      };
      const Matrix queries = of_group(scratch.queries);
      if (is_first) pack_panels(head.rows(problem.queries, group).transposed(0, 1), queries);
      if (!problem.reach.has_any(group, others)) return;

      const Lookahead upcoming = group.end == own.end ? head.block_after(problem.keys, others)
                                 : is_first ? head.ahead(problem.queries, next_group(group))
                                            : Lookahead();
      const ScoreBlock block(head, scratch, others, group);
      const Matrix cells = block.cells_in(scratch.scores);
      block.dots(keys, rel_keys, queries, cells,
                 group.begin == own.begin ? head.ahead(problem.values, others) : upcoming);
      block.bias_and_mask(cells);
      (problem.dropout.is_on() ? take_scores<true> : take_scores<false>)(problem, block, cells,
                                                                         of_group(state));
      multiply(values.transposed(0, 1), cells, of_group(state), Product::adds,
               is_last ? results_of(head, group, out) : Lookahead());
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
  const auto run = [&](const AttentionHead& head, Span own, const AttendScratch& scratch) {
    HWY_DYNAMIC_DISPATCH(attend_block)(head, own, out, scratch);
  };
  each_query_block<AttendScratch>(where, problem, out, workspace, run);
}

}  // namespace fasttts::detail
#endif
