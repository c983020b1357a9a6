// The row for any strides and alignments. A thread moves four separate elements in each step.
#pragma once

#include "core/loops/row.cuh"

namespace fasttts::detail::loops {

/// `RowWise` describes it. Neighboring lanes take neighboring elements, or neighboring rows.
template <class Job>
class StridedRow : RowBase<Job, quad_size> {
  using Base = RowBase<Job, quad_size>;
  using Base::job_, Base::segment_, Base::team_, typename Base::Values;

 public:
  static constexpr int slots = quad_size;

  static constexpr std::int64_t blocks(const Partition& partition) {
    return ceil_div(partition.tasks(), Team(partition).teams_per_block());
  }

  static constexpr int shared_bytes(const Job& /*job*/) { return Team::shared_bytes; }

  FASTTTS_DEVICE StridedRow(const Job& job, int block) : Base(job) {
    const int team = spans_warps() ? simt::lane_index() : team_.index_in_block();
    const int task = block * team_.teams_per_block() + team;
    has_task_ = task < job.partition.tasks();
    if (has_task_) segment_ = job.partition.segment(task);
  }

  FASTTTS_DEVICE float length() const { return static_cast<float>(segment_.length); }

  template <class Term, class... Dropouts>
  FASTTTS_DEVICE Real sum(const Term& term, const Dropouts&... dropouts) const {
    Quad sums{};
    const auto add = [&](Slots own, const Values* inputs, auto... keep) {
      FASTTTS_UNROLL
      for (int slot = 0; slot < slots; ++slot) {
        const Real value = Base::apply(term, inputs, slot, keep[slot]...);
        const bool is_masked = has_mask() && inputs[Job::mask][slot] == 0;
        sums[slot] += own.has(slot) && !is_masked ? value.value : 0;
      }
    };
    for_each_step(add, RowDropout(dropouts, segment_)...);
    return total(sums);
  }

  template <class Formula, class... Dropouts>
  FASTTTS_DEVICE void write(const Formula& formula, const Dropouts&... dropouts) const {
    constexpr int count = Base::template results_of<Formula, Dropouts...>;
    std::byte* starts[count];
    FASTTTS_UNROLL
    for (int k = 0; k < count; ++k) starts[k] = this->start_in(job_.outputs[k]);

    Quad sums[count] = {};
    const auto fill = [&](Slots own, const Values* inputs, auto... keep) {
      Values results[count];
      Base::apply_to_all(formula, inputs, results, keep...);
      if (has_mask()) {
        FASTTTS_UNROLL
        for (int slot = 0; slot < slots; ++slot)
          Base::apply_mask(inputs[Job::mask][slot], slot, results);
      }
      FASTTTS_UNROLL
      for (int k = 0; k < count; ++k) {
        const Operand& output = job_.outputs[k];
        if (job_.is_whole(k)) {
          store_each(output.element, own.in(starts[k], output.stride), results[k]);
        } else if (job_.is_sum(k)) {
          FASTTTS_UNROLL
          for (int slot = 0; slot < slots; ++slot) {
            if (own.has(slot)) sums[k][slot] += results[k][slot];
          }
        }
      }
    };
    for_each_step(fill, RowDropout(dropouts, segment_)...);

    FASTTTS_UNROLL
    for (int k = 0; k < count; ++k) {
      if (job_.is_sum(k)) store(k, total(sums[k]));
    }
  }

  FASTTTS_DEVICE void store(int index, Real value) const {
    const Operand& output = job_.outputs[index];
    if (output.data != nullptr && has_task_ && member() == 0) this->store_sum(output, value.value);
  }

 private:
  FASTTTS_DEVICE bool spans_warps() const { return job_.partition.lanes_take_rows; }
  FASTTTS_DEVICE bool has_mask() const { return job_.inputs[Job::mask].data != nullptr; }

  FASTTTS_DEVICE int member() const {
    return spans_warps() ? simt::thread_index() / simt::warp_size : team_.member();
  }

  FASTTTS_DEVICE float total(const Quad& sums) const {
    return spans_warps() ? Team::total_of_warps(sums) : team_.total_of_strided(sums);
  }

  /// Calls `use(slots, inputs, keep...)` for each of this thread's steps. The mask is the last
  /// input.
  template <class Use, class... Dropouts>
  FASTTTS_DEVICE void for_each_step(const Use& use, const Dropouts&... dropouts) const {
    typename Base::template Inputs<Job::mask + 1> inputs;
    this->start(inputs);
    const Operand& lead = job_.inputs[0];
    const int shift = lead.stride == lead.element_bytes() && !spans_warps()
                          ? misalignment<Base::sector_size>(lead.element, inputs.starts[0])
                          : 0;

    // If the lanes take rows, a thread's elements are neighbors, which share a draw of dropout.
    FASTTTS_ROLLED
    for (int first = spans_warps() ? slots * member() : member() - shift; first < segment_.length;
         first += slots * team_.size()) {
      // Hiding the index stops the compiler from keeping a running address for each operand and
      // type.
      const Slots own{simt::opaque(first), spans_warps() ? 1 : team_.size(), segment_.length};
      FASTTTS_UNROLL
      for (int k = 0; k <= Job::mask; ++k) {
        const Operand& input = job_.inputs[k];
        if (input.stride != 0)
          fetch_each(input.element, own.in(inputs.starts[k], input.stride), inputs.values[k]);
      }
      FASTTTS_UNROLL
      for (int k = 0; k <= Job::mask; ++k) {
        if (job_.inputs[k].stride != 0) widen(job_.inputs[k].element, inputs.values[k]);
      }
      use(own, inputs.values, dropouts.template factors<slots>(segment_, own)...);
    }
  }

  bool has_task_;
};

}  // namespace fasttts::detail::loops
