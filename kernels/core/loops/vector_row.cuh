// The row for tensors that are contiguous and aligned alike, as a trainer's are. A thread moves
// `quads` vectors of each in a step.
#pragma once

#include "core/loops/row.cuh"
#include "core/loops/shared_mask.cuh"

namespace fasttts::detail::loops {

/// Two operands with the same phases are aligned alike in every row.
inline std::array<int, 3> phases_of(const Operand& operand) {
  const auto phase = [&](std::uintptr_t bytes) {
    return static_cast<int>(bytes / operand.element_bytes() % quad_size);
  };
  return {phase(reinterpret_cast<std::uintptr_t>(operand.data)), phase(operand.item_stride),
          phase(operand.row_stride)};
}

/// Whether a job can have `VectorRow`s. A load takes a whole vector even where a quad overhangs its
/// row, so the overhang must lie in a neighboring row of the same item.
template <class Job>
bool holds_vectors(const Job& job) {
  const Partition& partition = job.partition;
  const std::int64_t length = partition.length;
  const auto phases = phases_of(job.inputs[0]);
  const auto is_alike = [&](const Operand& operand) {
    return operand.stride == operand.element_bytes() && phases_of(operand) == phases;
  };
  const bool overhangs = phases[2] != 0 || length % quad_size != 0;
  bool holds = !partition.lanes_take_rows && is_alike(job.inputs[0]) && phases[0] == 0 &&
               phases[1] == 0 && partition.rows * length % quad_size == 0 &&
               SharedMask::suits(job.inputs[Job::mask], partition);
  for (int k = 0; k < Job::mask; ++k) {
    const Operand& input = job.inputs[k];
    holds &= input.stride == 0 ||
             (is_alike(input) && (!overhangs || input.row_stride == length * input.stride));
  }
  for (int k = 0; k < Job::operands - Job::mask; ++k)
    holds &= !job.is_whole(k) || is_alike(job.outputs[k]);
  return holds;
}

/// Of what `RowWise` describes, it has only `write`. A block takes the same segment of neighboring
/// rows. The quads start where memory is aligned, so a row of odd length has a partial one at each
/// end.
template <class Job, int quads, bool has_sums>
class VectorRow : RowBase<Job, quads * quad_size> {
  using Base = RowBase<Job, quads * quad_size>;
  using Base::job_, Base::segment_, Base::team_, typename Base::Values;

 public:
  static constexpr int slots = quads * quad_size;

  static bool serves(const Job& job) { return (has_sums || job.sums == 0) && holds_vectors(job); }

  static constexpr std::int64_t blocks(const Partition& partition) {
    return partition.tasks(Team(partition).teams_per_block());
  }

  static constexpr int shared_bytes(const Job& job) {
    return job.inputs[Job::mask].stride != 0 ? SharedMask::shared_bytes : 0;
  }

  FASTTTS_DEVICE VectorRow(const Job& job, int block) : Base(job) {
    segment_ = job.partition.segment(block, team_.teams_per_block());
    if (mask().stride != 0) SharedMask::fill(mask(), segment_);
    segment_.row += team_.index_in_block();
    if (segment_.row >= job.partition.rows) segment_.length = 0;
  }

  template <class Formula, class... Dropouts>
  FASTTTS_DEVICE void write(const Formula& formula, const Dropouts&... dropouts) const {
    constexpr int count = Base::template results_of<Formula, Dropouts...>;
    Quad sums[count] = {};
    if (segment_.length > 0) run_steps(formula, sums, RowDropout(dropouts, segment_)...);
    FASTTTS_UNROLL
    for (int k = 0; k < count; ++k) {
      if (!is_sum(k)) continue;
      const float total = team_.total_of_quads(sums[k]);
      if (segment_.length > 0 && team_.member() == 0) this->store_sum(job_.outputs[k], total);
    }
  }

 private:
  FASTTTS_DEVICE bool is_sum(int output) const { return has_sums && job_.is_sum(output); }
  FASTTTS_DEVICE const Operand& mask() const { return job_.inputs[Job::mask]; }

  template <class Formula, int count, class... Dropouts>
  FASTTTS_DEVICE void run_steps(const Formula& formula, Quad (&sums)[count],
                                const Dropouts&... dropouts) const {
    typename Base::template Inputs<Job::mask> inputs;
    this->start(inputs);
    std::byte* outputs[count] = {};
    FASTTTS_UNROLL
    for (int k = 0; k < count; ++k) {
      if (job_.is_whole(k)) outputs[k] = this->start_in(job_.outputs[k]);
    }
    const bool has_mask = mask().data != nullptr;
    const float row_weight =
        has_mask && mask().stride == 0 ? load_one(mask().element, this->start_in(mask())) : 0;

    const int shift = misalignment<Base::sector_size>(job_.inputs[0].element, inputs.starts[0]);
    const bool is_ragged = (shift | segment_.length) % quad_size != 0;
    const int step = quad_size * team_.size();
    FASTTTS_ROLLED
    for (int first = quad_size * team_.member() - shift; first < segment_.length;
         first += quads * step) {
      // Hiding the index stops the compiler from keeping a running address for each operand and
      // type.
      const Quads own{simt::opaque(first), step, segment_.length};
      load(own, inputs);
      Values results[count];
      Base::apply_to_all(formula, inputs.values, results,
                         dropouts.template factors<quads>(segment_, own)...);
      if (has_mask) apply_mask(own, row_weight, results);
      deliver_whole_quads(own, results, outputs, sums);
      if (is_ragged) deliver_partial_quads(own, results, outputs, sums);
    }
  }

  FASTTTS_DEVICE void load(Quads own, typename Base::template Inputs<Job::mask>& inputs) const {
    FASTTTS_UNROLL
    for (int k = 0; k < Job::mask; ++k) {
      if (k == 0 || job_.inputs[k].stride != 0)
        fetch_vectors(job_.inputs[k].element, inputs.starts[k], own, inputs.values[k]);
    }
    FASTTTS_UNROLL
    for (int k = 0; k < Job::mask; ++k) {
      if (k == 0 || job_.inputs[k].stride != 0)
        widen<true>(job_.inputs[k].element, inputs.values[k]);
    }
  }

  template <int count>
  FASTTTS_DEVICE void apply_mask(Quads own, float row_weight, Values (&results)[count]) const {
    FASTTTS_UNROLL
    for (int quad = 0; quad < quads; ++quad) {
      Quad weights{{row_weight, row_weight, row_weight, row_weight}};
      if (mask().stride != 0) weights = SharedMask::read(own, quad);
      FASTTTS_UNROLL
      for (int i = 0; i < quad_size; ++i)
        Base::apply_mask(weights[i], quad * quad_size + i, results);
    }
  }

  /// Stores the whole quads of each result, or adds them to its sums.
  template <int count>
  FASTTTS_DEVICE void deliver_whole_quads(Quads own, const Values (&results)[count],
                                          std::byte* const* outputs, Quad (&sums)[count]) const {
    FASTTTS_UNROLL
    for (int k = 0; k < count; ++k) {
      if (job_.is_whole(k)) {
        store_vectors(job_.outputs[k].element, outputs[k], own, results[k]);
      } else if (is_sum(k)) {
        FASTTTS_UNROLL
        for (int slot = 0; slot < slots; ++slot) {
          if (own.is_whole(slot / quad_size)) sums[k][slot % quad_size] += results[k][slot];
        }
      }
    }
  }

  /// A row's first quad joins the sums after its second, but the first two terms of a sum commute.
  template <int count>
  FASTTTS_DEVICE void deliver_partial_quads(Quads own, const Values (&results)[count],
                                            std::byte* const* outputs, Quad (&sums)[count]) const {
    static_assert(quads <= 2);
    FASTTTS_UNROLL
    for (int quad = 0; quad < quads; ++quad) {
      if (own.is_whole(quad) || !own.touches(quad)) continue;
      FASTTTS_UNROLL
      for (int k = 0; k < count; ++k) {
        if (job_.is_whole(k)) {
          store_partial_quad(job_.outputs[k].element, outputs[k], own, quad, results[k]);
        } else if (is_sum(k)) {
          FASTTTS_UNROLL
          for (int slot = quad * quad_size; slot < (quad + 1) * quad_size; ++slot) {
            if (own.has(slot)) sums[k][slot % quad_size] += results[k][slot];
          }
        }
      }
    }
  }
};

}  // namespace fasttts::detail::loops
