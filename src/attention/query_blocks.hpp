// The tasks of a forward pass on the CPU. Each takes one block of queries of one head.
#pragma once

#include <algorithm>

#include "attention/head.hpp"
#include "core/thread_pool.hpp"

namespace fasttts::detail {

inline std::int64_t query_blocks(const AttentionProblem<Host>& problem) {
  return problem.batch * problem.heads * ceil_div(problem.tokens, block_tokens);
}

/// Writes all the outputs. `attend(head, own, scratch)` must leave the tokens `own` in
/// `scratch.state`, as they are saved.
template <class Scratch, class Attend>
void each_query_block(Cpu where, const AttentionProblem<Host>& problem,
                      const AttentionOutputs<Host>& out, std::byte* workspace, Attend attend) {
  for (std::int64_t item = 0; item < problem.batch && out.status.data() != nullptr; ++item)
    out.status(item) = problem.status_of(length_of(problem.lengths, item, problem.tokens));

  const int blocks = ceil_div(problem.tokens, block_tokens);
  const auto run = [&](std::int64_t task, const Scratch& scratch) {
    const AttentionHead head{problem, task / blocks};
    const int first = static_cast<int>(task % blocks) * block_tokens;
    const Span all{first, std::min(first + block_tokens, problem.tokens)};
    const Span own{first, std::clamp(head.length, all.begin, all.end)};
    if (own.size() > 0) attend(head, own, scratch);

    const auto put = [&](int rows, const RealOutput<2, Host>& to) {
      convert(corner(scratch.state, rows, own.size()), to);
      pad(to, rows, own.size());
    };
    put(problem.channels, head.rows(out.output, all).transposed(0, 1));
    if (out.saved.data() != nullptr)
      put(problem.channels + 2, head.saved(out.saved.data()).sliced(1, all.begin, all.end));
  };
  for_each_item<Scratch>(where, query_blocks(problem), workspace, problem, run);
}

}  // namespace fasttts::detail
