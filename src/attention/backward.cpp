// Attention's gradients on the CPU. A task takes one head, and for each block of keys loops over
// the groups of queries. One thread makes every sum, so it needs five products where a GPU needs
// seven.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/backward.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "attention/scratch.hpp"
#include "attention/softmax-inl.hpp"
#include "core/thread_pool.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

class HeadGradients {
 public:
  HeadGradients(const AttentionHead& head, const float* saved, const RealInput<4, Host>& gradient,
                const AttentionGradients<Host>& out, HostView<float, 3> grad_tables,
                const AttendBackwardScratch& scratch)
      : head_(head),
        problem_(head.problem),
        saved_(head.saved(saved).sliced(0, 0, problem_.channels + 2)),
        gradient_(gradient),
        out_(out),
        grad_tables_(grad_tables),
        scratch_(scratch),
        rel_keys_(head.table(problem_.rel_keys, scratch.rel_keys)),
        rel_values_(head.table(problem_.rel_values, scratch.rel_values)) {}

  void write() const {
    const Span all{0, head_.length};
    for (int table = 0; table < 2; ++table) fill(grad_tables_[table], 0);

    each_part(all, block_tokens, [&](Span own) {
      const KeyBlock block{own, in_place_or_packed(head_.rows(problem_.keys, own), scratch_.keys),
                           in_place_or_packed(head_.rows(problem_.values, own), scratch_.values),
                           sums_for(out_.keys, own, scratch_.grad_keys),
                           sums_for(out_.values, own, scratch_.grad_values)};
      // Groups are taken whole, so that each has one first block of keys and one last.
      Span queries = problem_.reach.mirrored().of(own, head_.length);
      queries.end = std::min(round_up(queries.end, group_queries), head_.length);
      each_part(queries, group_queries, [&](Span group) {
        add(block, group, group.begin <= queries.begin ? Product::sets : Product::adds);
      });
      put(block.grad_keys, out_.keys, own);
      put(block.grad_values, out_.values, own);
    });

    for (const auto& tensor : {out_.queries, out_.keys, out_.values}) {
      if (tensor.data() != nullptr) fill(head_.rows(tensor, {head_.length, problem_.tokens}), 0);
    }
  }

 private:
  struct KeyBlock {
    Span tokens;
    ConstMatrix keys;
    ConstMatrix values;
    Matrix grad_keys;
    Matrix grad_values;
  };

  /// `onto_keys` says what this group's products do to the block's own gradients.
  void add(const KeyBlock& own, Span group, Product onto_keys) const {
    const ScoreBlock block(head_, scratch_, own.tokens, group);
    const Matrix weights = block.cells_in(scratch_.scores);
    const Matrix grads = block.cells_in(scratch_.grads);
    const ConstMatrix saved_columns = saved_.sliced(1, group.begin, group.end);

    // Each operand is packed just after a product that has prefetched it.
    const auto [query_columns, query_rows] = pack(problem_.queries, group, scratch_.queries);
    block.dots(own.keys, rel_keys_, query_columns, weights, head_.ahead(gradient_, group));
    block.bias_and_mask(weights);
    const auto [gradient_columns, gradient_rows] = pack(gradient_, group, scratch_.gradient);
    block.dots(own.values, rel_values_, gradient_columns, grads,
               Lookahead(RealInput<2, Host>(saved_columns)));
    const ConstMatrix saved = group.size() == group_queries
                                  ? saved_columns
                                  : ConstMatrix(pack_panels(saved_columns, scratch_.saved));
    (problem_.dropout.is_on()
         ? softmax_backward<true>
         : softmax_backward<false>)(problem_, block, saved, gradient_columns, weights, grads);

    const Span reached = problem_.reach.of(group, head_.length);
    const bool is_last = own.tokens.end >= reached.end;
    const bool ends_block = group.end == head_.length;
    multiply(weights, gradient_rows, own.grad_values, onto_keys,
             ends_block ? head_.block_after(problem_.values, own.tokens) : Lookahead());
    multiply(grads, query_rows, own.grad_keys, onto_keys,
             ends_block ? head_.block_after(problem_.keys, own.tokens)
                        : head_.ahead(problem_.queries, next_group(group)));
    multiply(own.keys.transposed(0, 1), grads, grad_queries(group),
             own.tokens.begin <= reached.begin ? Product::sets : Product::adds,
             is_last ? head_.ahead(out_.queries, group) : Lookahead());
    if (block.meets_band()) add_band(block, group, weights, grads, query_rows, gradient_rows);
    if (is_last) put(grad_queries(group).transposed(0, 1), out_.queries, group);
  }

  void add_band(const ScoreBlock& block, Span group, Matrix weights, Matrix grads,
                ConstMatrix query_rows, ConstMatrix gradient_rows) const {
    const Matrix band_grads = block.band_of(grads);
    multiply(rel_keys_.transposed(0, 1), band_grads, grad_queries(group), Product::adds);
    multiply(band_grads, query_rows, grad_tables_[0], Product::adds);
    multiply(block.band_of(weights), gradient_rows, grad_tables_[1], Product::adds);
  }

  std::pair<Matrix, ConstMatrix> pack(const RealInput<4, Host>& tensor, Span group,
                                      const GroupScratch& room) const {
    const auto rows = head_.rows(tensor, group);
    // A panel of rows that are a multiple of 512 bytes apart would not stay in the L1 cache.
    const ConstMatrix own =
        problem_.channels % 128 != 0 ? in_place<const float>(rows) : ConstMatrix();
    return {pack_panels(rows.transposed(0, 1), room.columns),
            own.data() != nullptr ? own : ConstMatrix(pack_panels(rows, room.rows))};
  }

  /// Where a gradient is summed: in the caller's memory if it can be, and otherwise in `room`.
  Matrix sums_for(const RealOutput<4, Host>& to, Span tokens, Matrix room) const {
    const Matrix own = to.data() != nullptr ? in_place<float>(head_.rows(to, tokens)) : Matrix();
    return own.data() != nullptr ? own : room;
  }

  Matrix grad_queries(Span group) const {
    return scratch_.grad_queries[group.begin / group_queries];
  }

  void put(Matrix sums, const RealOutput<4, Host>& to, Span tokens) const {
    if (to.data() != nullptr && head_.rows(to, tokens).data() != sums.data())
      convert(corner(sums, tokens.size(), problem_.channels), head_.rows(to, tokens));
  }

  const AttentionHead& head_;
  const AttentionProblem<Host>& problem_;
  HostView<const float, 2> saved_;
  const RealInput<4, Host>& gradient_;
  const AttentionGradients<Host>& out_;
  HostView<float, 3> grad_tables_;
  const AttendBackwardScratch& scratch_;
  Matrix rel_keys_;
  Matrix rel_values_;
};

void backward_head(const AttentionHead& head, const float* saved,
                   const RealInput<4, Host>& gradient, const AttentionGradients<Host>& out,
                   HostView<float, 3> grad_tables, const AttendBackwardScratch& scratch) {
  HeadGradients(head, saved, gradient, out, grad_tables, scratch).write();
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(backward_head);

namespace {

/// Adds up the heads' `partials` [B*H,slots,d] in order, in the memory of the first.
void sum_table(HostView<float, 3> partials, const RealOutput<3, Host>& to) {
  if (to.data() == nullptr) return;
  const std::int64_t heads = to.extent(0);
  const std::int64_t size = partials.extent(1) * partials.extent(2);
  for (std::int64_t index = heads; index < partials.extent(0); ++index) {
    float* sums = partials[index % heads].data();
    std::transform(sums, sums + size, partials[index].data(), sums, std::plus<>());
  }
  for (std::int64_t head = 0; head < heads; ++head) {
    partials.extent(0) > 0 ? convert(partials[head].sliced(1, 0, to.extent(2)), to[head])
                           : fill(to[head], 0);
  }
}

}  // namespace

std::int64_t attention_backward_bytes(Cpu where, const AttentionProblem<Host>& problem) {
  Carver measure;
  take_table_partials(measure, problem);
  return measure.bytes() + worker_count(where, problem.batch * problem.heads) *
                               scratch_bytes<AttendBackwardScratch>(problem);
}

void attend_backward(Cpu where, const AttentionProblem<Host>& problem, const float* saved,
                     const RealInput<4, Host>& gradient, const AttentionGradients<Host>& out,
                     std::byte* workspace) {
  Carver carver(workspace);
  const HostView<float, 4> partials = take_table_partials(carver, problem);
  const auto run = [&](std::int64_t index, const AttendBackwardScratch& scratch) {
    HWY_DYNAMIC_DISPATCH(backward_head)
    ({problem, index}, saved, gradient, out, partials[index], scratch);
  };
  for_each_item<AttendBackwardScratch>(where, partials.extent(0), workspace + carver.bytes(),
                                       problem, run);
  sum_table(partials.transposed(0, 1)[0], out.rel_keys);
  sum_table(partials.transposed(0, 1)[1], out.rel_values);
}

}  // namespace fasttts::detail
#endif
