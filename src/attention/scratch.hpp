// Each worker's memory. Only the queries' gradient grows with T.
#pragma once

#include "attention/head.hpp"

namespace fasttts::detail {

struct AttendScratch : ScoringScratch {
  Matrix queries;  ///< [d,block_tokens]
  Matrix values;   ///< [d,most_keys]
  Matrix state;    ///< [d + 2,block_tokens]: the sums, the maxima, and the totals of the weights

  AttendScratch(Carver& carver, const AttentionProblem<Host>& problem, int most_keys = block_tokens)
      : ScoringScratch(carver, problem, most_keys),
        queries(take_matrix(carver, problem.channels, block_tokens)),
        values(take_matrix(carver, problem.channels, most_keys)),
        state(take_matrix(carver, problem.channels + 2, block_tokens)) {}
};

/// A group of queries or of their gradients, both ways round.
struct GroupScratch {
  Matrix columns;  ///< [d,group_queries]
  Matrix rows;     ///< [group_queries,d]

  GroupScratch(Carver& carver, int channels)
      : columns(take_matrix(carver, channels, group_queries)),
        rows(take_matrix(carver, group_queries, padded_columns(channels))) {}
};

struct AttendBackwardScratch : ScoringScratch {
  GroupScratch queries;
  GroupScratch gradient;
  Matrix saved;   ///< [d + 2,group_queries]
  Matrix grads;   ///< [block_tokens,group_queries]
  Matrix values;  ///< [block_tokens,d], as are the next two
  Matrix grad_keys;
  Matrix grad_values;
  HostView<float, 3> grad_queries;  ///< [groups,d,group_queries]

  AttendBackwardScratch(Carver& carver, const AttentionProblem<Host>& problem)
      : ScoringScratch(carver, problem),
        queries(carver, problem.channels),
        gradient(carver, problem.channels),
        saved(take_matrix(carver, problem.channels + 2, group_queries)),
        grads(take_matrix(carver, block_tokens, group_queries)),
        values(take_matrix(carver, block_tokens, problem.channels)),
        grad_keys(take_matrix(carver, block_tokens, padded_columns(problem.channels))),
        grad_values(take_matrix(carver, block_tokens, padded_columns(problem.channels))),
        grad_queries(take_array<float, 3, Host>(
            carver, {ceil_div(problem.tokens, group_queries), problem.channels, group_queries})) {}
};

/// Each head's partial sums of the tables' gradients: [B*H,2,slots,d]. All workers use it.
inline HostView<float, 4> take_table_partials(Carver& carver,
                                              const AttentionProblem<Host>& problem) {
  return take_array<float, 4, Host>(
      carver, {problem.batch * problem.heads, 2, problem.slots, padded_columns(problem.channels)});
}

}  // namespace fasttts::detail
