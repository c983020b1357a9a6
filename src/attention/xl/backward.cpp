// The gradients of Transformer-XL's attention on the CPU. A task takes one head of one item, and
// for each block of keys loops over the groups of queries. It leaves partial sums for the table and
// the biases, which are then added in the order of the items.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/xl/backward.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "attention/xl/scores-inl.hpp"
#include "core/thread_pool.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

class XlGradients {
 public:
  /// `partial` has the table's rows, and then one for each bias.
  XlGradients(const XlProblem<Host>& problem, const AttentionHead& head, const float* saved,
              const RealInput<4, Host>& gradient, const XlTables& tables, Matrix partial,
              const XlBackwardScratch& scratch)
      : problem_(problem),
        head_(head),
        scores_(problem, head, tables, scratch.xl),
        saved_(head.saved(saved).sliced(0, 0, problem.channels + 2)),
        gradient_(gradient),
        table_(tables.rows(head.head)),
        partial_(partial),
        scratch_(scratch) {}

  void write(const XlAttentionGradients<Host>& out) {
    const Span all{0, head_.length};
    const Span visible = scores_.keys();
    for (const Matrix& sums : {scratch_.grad_content, scratch_.grad_position})
      fill(rows_of(sums, all), 0);
    fill(partial_, 0);

    each_key_block(visible, [&](Span own) {
      const Matrix keys =
          scores_.cleaned(pack_panels(head_.rows(problem_.keys, own), scratch_.key_rows), own);
      const Matrix values =
          scores_.cleaned(pack_matrix(head_.rows(problem_.values, own), scratch_.values), own);
      fill(scratch_.grad_keys.sliced(0, 0, own.size()), 0);
      fill(scratch_.grad_values.sliced(0, 0, own.size()), 0);
      each_part(all, group_queries, [&](Span group) { add(own, group, keys, values); });
      put(scratch_.grad_keys, out.keys, own);
      put(scratch_.grad_values, out.values, own);
    });

    // Each bias has the sum of one term of the queries' gradient.
    const std::int64_t width = partial_.extent(1);
    float* biases = partial_.address(table_.extent(0), 0);
    for (int query = 0; query < all.end; ++query) {
      float* content = scratch_.grad_content.address(query, 0);
      const float* position = scratch_.grad_position.address(query, 0);
      add_rows(biases, content, biases, width);
      add_rows(biases + width, position, biases + width, width);
      add_rows(content, position, content, width);
    }
    put(scratch_.grad_content, out.queries, all);
    zero_from(out.queries, all.end);
    zero_from(out.keys, visible.end);
    zero_from(out.values, visible.end);
  }

 private:
  void add(Span own, Span group, Matrix keys, Matrix values) {
    const Matrix query_rows = scores_.take_queries(group);
    const Matrix query_columns = pack_panels(query_rows.transposed(0, 1), scratch_.queries);
    const Matrix gradient_rows = pack_panels(head_.rows(gradient_, group), scratch_.gradient.rows);
    const Matrix gradient_columns =
        pack_panels(gradient_rows.transposed(0, 1), scratch_.gradient.columns);
    const Matrix saved = pack_panels(saved_.sliced(1, group.begin, group.end), scratch_.saved);

    const ScoreBlock block(head_, scratch_, own, group);
    const Matrix weights = block.cells_in(scratch_.scores);
    const Matrix grads = block.cells_in(scratch_.grads);
    scores_.score(own, group, keys, query_columns, weights);
    multiply(values, gradient_columns, grads, Product::sets);
    (problem_.dropout.is_on()
         ? softmax_backward<true>
         : softmax_backward<false>)(problem_, block, saved, gradient_columns, weights, grads);

    multiply(grads.transposed(0, 1), keys, rows_of(scratch_.grad_content, group), Product::adds);
    multiply(grads, query_rows, scratch_.grad_keys, Product::adds);
    multiply(weights, gradient_rows, scratch_.grad_values, Product::adds);
    scores_.each_strip(own, group, grads, [&](const Strip& strip) {
      fill(strip.by_row, 0);
      convert(strip.cells, strip.by_key);
      multiply(strip.by_row, rows_of(table_, strip.rows),
               rows_of(scratch_.grad_position, strip.queries), Product::adds);
      multiply(strip.by_row.transposed(0, 1), strip.biased, rows_of(partial_, strip.rows),
               Product::adds);
    });
  }

  static Matrix rows_of(Matrix matrix, Span rows) { return matrix.sliced(0, rows.begin, rows.end); }

  void put(Matrix sums, const RealOutput<4, Host>& to, Span tokens) const {
    if (to.data() != nullptr)
      convert(corner(sums, tokens.size(), problem_.channels), head_.rows(to, tokens));
  }

  void zero_from(const RealOutput<4, Host>& to, int token) const {
    if (to.data() != nullptr) fill(head_.rows(to, {token, problem_.tokens}), 0);
  }

  const XlProblem<Host>& problem_;
  const AttentionHead& head_;
  XlScores scores_;
  HostView<const float, 2> saved_;
  const RealInput<4, Host>& gradient_;
  Matrix table_;
  Matrix partial_;
  const XlBackwardScratch& scratch_;
};

void xl_backward_head(const XlProblem<Host>& problem, std::int64_t index, const float* saved,
                      const RealInput<4, Host>& gradient, const XlAttentionGradients<Host>& out,
                      const XlTables& tables, Matrix partial, const XlBackwardScratch& scratch) {
  const AttentionHead head{problem, index};
  XlGradients(problem, head, saved, gradient, tables, partial, scratch).write(out);
}

void xl_add_partial(Matrix partial, Matrix total) {
  add_rows(total.data(), partial.data(), total.data(), total.size());
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(xl_backward_head);
HWY_EXPORT(xl_add_partial);

namespace {

/// What all workers use. The tasks run in rounds, so that few partial sums exist at a time. The
/// order of the additions does not depend on the size of a round.
struct SharedMemory {
  XlTables tables;
  HostView<float, 3> totals;    ///< For each head
  HostView<float, 3> partials;  ///< For each task of a round

  SharedMemory(Carver& carver, Cpu where, const XlProblem<Host>& problem)
      : tables(carver, problem, true) {
    const auto take = [&](std::int64_t count) {
      return take_array<float, 3, Host>(
          carver, {count, 2 * problem.padded_tokens() + 2, padded_columns(problem.channels)});
    };
    const std::int64_t tasks = problem.batch * problem.heads;
    const std::int64_t workers = worker_count(where, tasks);
    totals = take(problem.heads);
    partials = take(workers > 1 ? std::min(4 * workers, tasks) : 1);
  }
};

void write_totals(const XlProblem<Host>& problem, Matrix total, int head,
                  const XlAttentionGradients<Host>& out) {
  const auto rows = [&](std::int64_t first, std::int64_t count) {
    return total.sliced(0, first, first + count).sliced(1, 0, problem.channels);
  };
  if (out.positions.data() != nullptr)
    convert(rows(problem.margin(), out.positions.extent(1)), out.positions[head]);
  std::int64_t row = total.extent(0) - 2;
  for (const auto& bias : {out.content_bias, out.position_bias}) {
    if (bias.data() != nullptr) convert(rows(row, 1), bias.sliced(0, head, head + 1));
    ++row;
  }
}

}  // namespace

std::int64_t xl_backward_bytes(Cpu where, const XlProblem<Host>& problem) {
  Carver measure;
  [[maybe_unused]] const SharedMemory dry_run(measure, where, problem);
  return measure.bytes() + worker_count(where, problem.batch * problem.heads) *
                               scratch_bytes<XlBackwardScratch>(problem);
}

void xl_backward(Cpu where, const XlProblem<Host>& problem, const float* saved,
                 const RealInput<4, Host>& gradient, const XlAttentionGradients<Host>& out,
                 std::byte* workspace) {
  Carver carver(workspace);
  const SharedMemory shared(carver, where, problem);
  shared.tables.pack();
  for (int head = 0; head < problem.heads; ++head) fill(shared.totals[head], 0);

  const std::int64_t tasks = problem.batch * problem.heads;
  for (std::int64_t first = 0; first < tasks; first += shared.partials.extent(0)) {
    const std::int64_t count = std::min(shared.partials.extent(0), tasks - first);
    const auto run = [&](std::int64_t i, const XlBackwardScratch& scratch) {
      HWY_DYNAMIC_DISPATCH(xl_backward_head)
      (problem, first + i, saved, gradient, out, shared.tables, shared.partials[i], scratch);
    };
    for_each_item<XlBackwardScratch>(where, count, workspace + carver.bytes(), problem, run);
    for (std::int64_t i = 0; i < count; ++i) {
      const Matrix total = shared.totals[(first + i) % problem.heads];
      HWY_DYNAMIC_DISPATCH(xl_add_partial)(shared.partials[i], total);
    }
  }
  for (int head = 0; head < problem.heads; ++head)
    write_totals(problem, shared.totals[head], head, out);
}

}  // namespace fasttts::detail
#endif
