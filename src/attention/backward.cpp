// Attention's gradients on the CPU. A task takes a head, and each of its blocks of keys past the
// groups of queries. One thread makes every sum, so it needs five products where a GPU needs seven.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/backward.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "attention/scores-inl.hpp"
#include "attention/scratch.hpp"
#include "core/thread_pool.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// Turns `scores` into weights, and `slopes` from the weights' gradients into the scores'. Each
/// takes its constant factor here, so that the sums need none.
template <bool drops>
void find_slopes(const AttentionProblem<Host>& problem, const ScoreBlock& block, Matrix saved,
                 Matrix gradient, Matrix scores, Matrix slopes) {
  const Vector to_exponent = splat(problem.to_exponent);
  const Vector scale = splat(problem.scale);
  const Vector gain = splat(problem.dropout.gain);
  for (int query = 0; query < block.columns(); query += lanes) {
    const auto at = [query](Matrix matrix, int row) { return matrix.address(row, 0) + query; };
    Vector mean = splat(0);
    for (int channel = 0; channel < problem.channels; ++channel)
      mean = hn::MulAdd(load_floats(at(gradient, channel)), load_floats(at(saved, channel)), mean);
    const Vector peak = load_floats(at(saved, problem.channels));
    const Vector log_sum = load_floats(at(saved, problem.channels + 1));

    for (int key = 0; key < scores.extent(0); ++key) {
      const Vector weight =
          weight_of(hn::MulSub(hn::Sub(load_floats(at(scores, key)), peak), to_exponent, log_sum));
      const Vector factor = drops ? hn::IfThenElseZero(block.kept(key, query), gain) : gain;
      const Vector excess = hn::MulSub(load_floats(at(slopes, key)), factor, mean);
      store_floats(hn::Mul(hn::Mul(weight, scale), excess), at(slopes, key));
      store_floats(hn::Mul(weight, factor), at(scores, key));
    }
  }
}

class HeadGradients {
 public:
  HeadGradients(const AttentionHead& head, const float* saved, const RealInput<4, Host>& gradient,
                HostView<float, 3> of_tables, const AttendBackwardScratch& scratch)
      : head_(head),
        problem_(head.problem),
        saved_(head.saved(saved).sliced(0, 0, problem_.channels + 2)),
        gradient_(gradient),
        of_tables_(of_tables),
        scratch_(scratch),
        rel_keys_(head.table(problem_.rel_keys, scratch.rel_keys)),
        rel_values_(head.table(problem_.rel_values, scratch.rel_values)) {}

  void write(const AttentionGradients<Host>& out) const {
    const Span all{0, head_.length};
    each_part(all, group_queries, [&](Span group) { fill(of_queries(group), 0); });
    for (int table = 0; table < 2; ++table) fill(of_tables_[table], 0);

    each_part(all, block_tokens, [&](Span own) {
      const Matrix keys = brought(head_.rows(problem_.keys, own), scratch_.keys);
      const Matrix values = brought(head_.rows(problem_.values, own), scratch_.values);
      fill(scratch_.of_keys.sliced(0, 0, own.size()), 0);
      fill(scratch_.of_values.sliced(0, 0, own.size()), 0);
      each_part(problem_.reach.mirrored().of(own, head_.length), group_queries,
                [&](Span group) { add(own, group, keys, values); });
      put(scratch_.of_keys, out.keys, own);
      put(scratch_.of_values, out.values, own);
    });

    each_part(all, group_queries,
              [&](Span group) { put(of_queries(group).transposed(0, 1), out.queries, group); });
    for (const auto& tensor : {out.queries, out.keys, out.values}) {
      if (tensor.data() != nullptr) fill(head_.rows(tensor, {head_.length, problem_.tokens}), 0);
    }
  }

 private:
  void add(Span own, Span group, Matrix keys, Matrix values) const {
    const auto [query_columns, query_rows] = bring(problem_.queries, group, scratch_.queries);
    const auto [gradient_columns, gradient_rows] = bring(gradient_, group, scratch_.gradient);
    const Matrix saved =
        brought_as_panels(saved_.sliced(1, group.begin, group.end), scratch_.saved);

    const ScoreBlock block(head_, scratch_, own, group);
    const Matrix weights = block.cells_in(scratch_.scores);
    const Matrix slopes = block.cells_in(scratch_.slopes);
    block.dots(keys, rel_keys_, query_columns, weights);
    block.bias_and_hide(weights);
    block.dots(values, rel_values_, gradient_columns, slopes);
    (problem_.dropout.is_on() ? find_slopes<true> : find_slopes<false>)(problem_, block, saved,
                                                                        gradient_columns, weights,
                                                                        slopes);

    multiply(keys.transposed(0, 1), slopes, of_queries(group), Product::adds);
    multiply(slopes, query_rows, scratch_.of_keys, Product::adds);
    multiply(weights, gradient_rows, scratch_.of_values, Product::adds);
    if (!block.meets_band()) return;
    const Matrix near_slopes = block.band_of(slopes);
    multiply(rel_keys_.transposed(0, 1), near_slopes, of_queries(group), Product::adds);
    multiply(near_slopes, query_rows, of_tables_[0], Product::adds);
    multiply(block.band_of(weights), gradient_rows, of_tables_[1], Product::adds);
  }

  std::pair<Matrix, Matrix> bring(const RealInput<4, Host>& tensor, Span group,
                                  const GroupScratch& room) const {
    const auto rows = head_.rows(tensor, group);
    return {brought_as_panels(rows.transposed(0, 1), room.columns),
            brought_as_panels(rows, room.rows)};
  }

  Matrix of_queries(Span group) const { return scratch_.of_queries[group.begin / group_queries]; }

  void put(Matrix sums, const RealOutput<4, Host>& to, Span tokens) const {
    if (to.data() != nullptr)
      convert(corner(sums, tokens.size(), problem_.channels), head_.rows(to, tokens));
  }

  const AttentionHead& head_;
  const AttentionProblem<Host>& problem_;
  HostView<const float, 2> saved_;
  const RealInput<4, Host>& gradient_;
  HostView<float, 3> of_tables_;
  const AttendBackwardScratch& scratch_;
  Matrix rel_keys_;
  Matrix rel_values_;
};

void differentiate_head(const AttentionHead& head, const float* saved,
                        const RealInput<4, Host>& gradient, const AttentionGradients<Host>& out,
                        HostView<float, 3> of_tables, const AttendBackwardScratch& scratch) {
  HeadGradients(head, saved, gradient, of_tables, scratch).write(out);
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(differentiate_head);

namespace {

/// Adds up the heads' `shares` [B*H,slots,d] in order, in the memory of the first.
void sum_table(HostView<float, 3> shares, const RealOutput<3, Host>& to) {
  if (to.data() == nullptr) return;
  const std::int64_t heads = to.extent(0);
  const std::int64_t size = shares.extent(1) * shares.extent(2);
  for (std::int64_t index = heads; index < shares.extent(0); ++index) {
    float* sums = shares[index % heads].data();
    std::transform(sums, sums + size, shares[index].data(), sums, std::plus<>());
  }
  for (std::int64_t head = 0; head < heads; ++head) {
    shares.extent(0) > 0 ? convert(shares[head].sliced(1, 0, to.extent(2)), to[head])
                         : fill(to[head], 0);
  }
}

}  // namespace

std::int64_t attention_backward_bytes(Cpu where, const AttentionProblem<Host>& problem) {
  Carver measure;
  take_table_shares(measure, problem);
  return measure.bytes() + worker_count(where, problem.batch * problem.heads) *
                               scratch_bytes<AttendBackwardScratch>(problem);
}

void attend_backward(Cpu where, const AttentionProblem<Host>& problem, const float* saved,
                     const RealInput<4, Host>& gradient, const AttentionGradients<Host>& out,
                     std::byte* workspace) {
  Carver carver(workspace);
  const HostView<float, 4> shares = take_table_shares(carver, problem);
  const auto run = [&](std::int64_t index, const AttendBackwardScratch& scratch) {
    HWY_DYNAMIC_DISPATCH(differentiate_head)
    ({problem, index}, saved, gradient, out, shares[index], scratch);
  };
  for_each_item<AttendBackwardScratch>(where, shares.extent(0), workspace + carver.bytes(), problem,
                                       run);
  sum_table(shares.transposed(0, 1)[0], out.rel_keys);
  sum_table(shares.transposed(0, 1)[1], out.rel_values);
}

}  // namespace fasttts::detail
#endif
