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
                HostView<float, 3> grad_tables, const AttendBackwardScratch& scratch)
      : head_(head),
        problem_(head.problem),
        saved_(head.saved(saved).sliced(0, 0, problem_.channels + 2)),
        gradient_(gradient),
        grad_tables_(grad_tables),
        scratch_(scratch),
        rel_keys_(head.table(problem_.rel_keys, scratch.rel_keys)),
        rel_values_(head.table(problem_.rel_values, scratch.rel_values)) {}

  void write(const AttentionGradients<Host>& out) const {
    const Span all{0, head_.length};
    each_part(all, group_queries, [&](Span group) { fill(grad_queries(group), 0); });
    for (int table = 0; table < 2; ++table) fill(grad_tables_[table], 0);

    each_part(all, block_tokens, [&](Span own) {
      const Matrix keys = pack_matrix(head_.rows(problem_.keys, own), scratch_.keys);
      const Matrix values = pack_matrix(head_.rows(problem_.values, own), scratch_.values);
      fill(scratch_.grad_keys.sliced(0, 0, own.size()), 0);
      fill(scratch_.grad_values.sliced(0, 0, own.size()), 0);
      each_part(problem_.reach.mirrored().of(own, head_.length), group_queries,
                [&](Span group) { add(own, group, keys, values); });
      put(scratch_.grad_keys, out.keys, own);
      put(scratch_.grad_values, out.values, own);
    });

    each_part(all, group_queries,
              [&](Span group) { put(grad_queries(group).transposed(0, 1), out.queries, group); });
    for (const auto& tensor : {out.queries, out.keys, out.values}) {
      if (tensor.data() != nullptr) fill(head_.rows(tensor, {head_.length, problem_.tokens}), 0);
    }
  }

 private:
  void add(Span own, Span group, Matrix keys, Matrix values) const {
    const auto [query_columns, query_rows] = pack(problem_.queries, group, scratch_.queries);
    const auto [gradient_columns, gradient_rows] = pack(gradient_, group, scratch_.gradient);
    const Matrix saved = pack_panels(saved_.sliced(1, group.begin, group.end), scratch_.saved);

    const ScoreBlock block(head_, scratch_, own, group);
    const Matrix weights = block.cells_in(scratch_.scores);
    const Matrix grads = block.cells_in(scratch_.grads);
    block.dots(keys, rel_keys_, query_columns, weights);
    block.bias_and_mask(weights);
    block.dots(values, rel_values_, gradient_columns, grads);
    (problem_.dropout.is_on()
         ? softmax_backward<true>
         : softmax_backward<false>)(problem_, block, saved, gradient_columns, weights, grads);

    multiply(keys.transposed(0, 1), grads, grad_queries(group), Product::adds);
    multiply(grads, query_rows, scratch_.grad_keys, Product::adds);
    multiply(weights, gradient_rows, scratch_.grad_values, Product::adds);
    if (!block.meets_band()) return;
    const Matrix band_grads = block.band_of(grads);
    multiply(rel_keys_.transposed(0, 1), band_grads, grad_queries(group), Product::adds);
    multiply(band_grads, query_rows, grad_tables_[0], Product::adds);
    multiply(block.band_of(weights), gradient_rows, grad_tables_[1], Product::adds);
  }

  std::pair<Matrix, Matrix> pack(const RealInput<4, Host>& tensor, Span group,
                                 const GroupScratch& room) const {
    const auto rows = head_.rows(tensor, group);
    return {pack_panels(rows.transposed(0, 1), room.columns), pack_panels(rows, room.rows)};
  }

  Matrix grad_queries(Span group) const {
    return scratch_.grad_queries[group.begin / group_queries];
  }

  void put(Matrix sums, const RealOutput<4, Host>& to, Span tokens) const {
    if (to.data() != nullptr)
      convert(corner(sums, tokens.size(), problem_.channels), head_.rows(to, tokens));
  }

  const AttentionHead& head_;
  const AttentionProblem<Host>& problem_;
  HostView<const float, 2> saved_;
  const RealInput<4, Host>& gradient_;
  HostView<float, 3> grad_tables_;
  const AttendBackwardScratch& scratch_;
  Matrix rel_keys_;
  Matrix rel_values_;
};

void backward_head(const AttentionHead& head, const float* saved,
                   const RealInput<4, Host>& gradient, const AttentionGradients<Host>& out,
                   HostView<float, 3> grad_tables, const AttendBackwardScratch& scratch) {
  HeadGradients(head, saved, gradient, grad_tables, scratch).write(out);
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
