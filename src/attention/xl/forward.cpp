// Transformer-XL's attention on the CPU. A task takes one block of queries, and loops over the
// blocks of keys with an online softmax.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/xl/forward.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "attention/query_blocks.hpp"
#include "attention/xl/scores-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// Leaves the tokens `own` in the scratch's state, as they are saved.
void xl_block(const XlProblem<Host>& problem, const AttentionHead& head, Span own,
              const XlTables& tables, const XlForwardScratch& scratch) {
  XlScores scores(problem, head, tables, scratch.xl);
  const Matrix state = scratch.state.sliced(1, 0, padded_columns(own.size()));
  fill(state, 0);
  const Span visible = scores.keys();
  if (visible.size() == 0) return;
  fill(state.sliced(0, problem.channels, problem.channels + 1), lowest_maximum);
  const Matrix queries = pack_panels(scores.take_queries(own).transposed(0, 1), scratch.queries);

  each_key_block(visible, [&](Span others) {
    const Matrix keys =
        scores.cleaned(pack_matrix(head.rows(problem.keys, others), scratch.keys), others);
    const Matrix values =
        pack_matrix(head.rows(problem.values, others).transposed(0, 1), scratch.values);
    scores.cleaned(values.transposed(0, 1), others);
    each_part(own, group_queries, [&](Span group) {
      const auto of_group = [&](Matrix matrix) {
        return matrix.sliced(1, group.begin - own.begin, group.end - own.begin);
      };
      const ScoreBlock block(head, scratch, others, group);
      const Matrix cells = block.cells_in(scratch.scores);
      scores.score(others, group, keys, of_group(queries), cells);
      (problem.dropout.is_on() ? take_scores<true> : take_scores<false>)(problem, block, cells,
                                                                         of_group(state));
      multiply(values, cells, of_group(state), Product::adds);
    });
  });
  normalize(problem, state.sliced(1, 0, own.size()));
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(xl_block);

std::int64_t xl_bytes(Cpu where, const XlProblem<Host>& problem) {
  Carver measure;
  [[maybe_unused]] const XlTables dry_run(measure, problem, false);
  return measure.bytes() +
         worker_count(where, query_blocks(problem)) * scratch_bytes<XlForwardScratch>(problem);
}

void xl_forward(Cpu where, const XlProblem<Host>& problem, const AttentionOutputs<Host>& out,
                std::byte* workspace) {
  Carver carver(workspace);
  const XlTables tables(carver, problem, false);
  tables.pack();
  const auto run = [&](const AttentionHead& head, Span own, const XlForwardScratch& scratch) {
    HWY_DYNAMIC_DISPATCH(xl_block)(problem, head, own, tables, scratch);
  };
  each_query_block<XlForwardScratch>(where, problem, out, workspace + carver.bytes(), run);
}

}  // namespace fasttts::detail
#endif
