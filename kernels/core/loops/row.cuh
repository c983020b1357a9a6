// The row that a functor sees on a GPU. A team of threads shares each segment, a quad at a time.
#pragma once

#include <array>
#include <tuple>
#include <utility>

#include "core/loops/dropout.cuh"
#include "core/loops/real.cuh"
#include "core/loops/shared_mask.cuh"
#include "core/loops/team.cuh"

namespace fasttts::detail::loops {

/// `RowWise` describes it. A team beyond the last task has an empty segment, and still takes part
/// in the block's sums.
///
/// The quads start where the first input is aligned. A row of odd length then has a partial quad at
/// each end and vectors in between, and so does every operand whose rows are aligned alike.
template <int inputs_count, int outputs_count>
class Row {
 public:
  FASTTTS_DEVICE Row(const Job<inputs_count, outputs_count>& job, int block)
      : job_(job), team_(job.partition) {
    const int task = block * team_.teams_per_block() + team_.index_in_block();
    has_task_ = task < job.partition.tasks();
    segment_ = has_task_ ? job.partition.segment(task) : Segment{};
    const Operand& lead = job.inputs[0];
    const bool is_shifted = lead.stride == lead.element_bytes() && !job.partition.lanes_take_rows;
    shift_ = is_shifted ? misalignment<sector_size>(lead, segment_.start_in(lead)) : 0;
    // A small team may cover its row in one step, which a longer shift would make two.
    if (team_.size() < simt::warp_size) shift_ %= quad_size;
    const int teams = team_.teams_per_block();
    is_mask_shared_ = SharedMask::fill(job.inputs[mask], job.partition, block * teams, teams);
  }

  FASTTTS_DEVICE float length() const { return static_cast<float>(segment_.length); }

  template <class Term, class... Dropouts>
  FASTTTS_DEVICE Real sum(const Term& term, const Dropouts&... dropouts) const {
    Quad sums{};
    const auto add = [&](Span span, const Inputs& inputs, auto... keep) {
      FASTTTS_UNROLL
      for (int slot = 0; slot < quad_size; ++slot) {
        const Real value = apply(term, inputs, slot, Indices(), keep[slot]...);
        sums[slot] += span.has(slot) && inputs[mask][slot] != 0 ? value.value : 0;
      }
    };
    for_each_quad(add, RowDropout(dropouts, segment_)...);
    return team_.total(sums);
  }

  template <class Formula, class... Dropouts>
  FASTTTS_DEVICE void write(const Formula& formula, const Dropouts&... dropouts) const {
    using Results = decltype(apply(formula, Inputs{}, 0, Indices(), Real(dropouts.gain())...));
    constexpr int count = std::tuple_size_v<Results>;
    static_assert(count <= outputs_count, "the formula has more results than there are outputs");
    std::byte* starts[count];
    bool are_vectors = true;
    FASTTTS_UNROLL
    for (int k = 0; k < count; ++k) {
      const Operand& output = job_.outputs[k];
      starts[k] = segment_.start_in(output);
      are_vectors &= output.data == nullptr || job_.is_sum(k) || holds_vectors(output, starts[k]);
    }

    Quad sums[count] = {};
    const auto fill = [&](Span span, const Inputs& inputs, auto... keep) {
      Quad results[count];
      FASTTTS_UNROLL
      for (int slot = 0; slot < quad_size; ++slot) {
        const auto values = apply(formula, inputs, slot, Indices(), keep[slot]...);
        FASTTTS_UNROLL
        for (int k = 0; k < count; ++k) results[k][slot] = values[k].value;
      }
      if (job_.inputs[mask].data != nullptr) apply_mask(inputs[mask], results);
      if (are_vectors && span.is_whole()) {
        deliver<true>(results, starts, span, sums);
      } else {
        deliver<false>(results, starts, span, sums);
      }
    };
    for_each_quad(fill, RowDropout(dropouts, segment_)...);

    FASTTTS_UNROLL
    for (int k = 0; k < count; ++k) {
      if (job_.is_sum(k)) store(k, team_.total(sums[k]));
    }
  }

  FASTTTS_DEVICE void store(int index, Real value) const {
    const Operand& output = job_.outputs[index];
    if (output.data == nullptr || !has_task_ || team_.member() != 0) return;
    output.visit(segment_.sum_in(output), [&](auto* to) {
      simt::store(to, simt::from_float<std::remove_pointer_t<decltype(to)>>(value.value));
    });
  }

 private:
  static constexpr int mask = Job<inputs_count, outputs_count>::mask;

  /// A team starts at a multiple of this many elements, so that two steps share no 32-byte sector.
  static constexpr int sector_size = 16;

  using Inputs = Quad[inputs_count + 1];
  using Indices = std::make_index_sequence<inputs_count>;

  FASTTTS_DEVICE bool holds_vectors(const Operand& operand, const std::byte* start) const {
    return operand.stride == operand.element_bytes() &&
           misalignment(operand, start) == shift_ % quad_size;
  }

  template <class Formula, std::size_t... k, class... Factors>
  static FASTTTS_DEVICE auto apply(const Formula& formula, const Inputs& inputs, int slot,
                                   std::index_sequence<k...> /*indices*/, Factors... keep) {
    return formula(Real(inputs[k][slot])..., keep...);
  }

  /// Calls `use(span, inputs, keep...)` for each of this thread's quads.
  template <class Use, class... Dropouts>
  FASTTTS_DEVICE void for_each_quad(const Use& use, const Dropouts&... dropouts) const {
    Inputs inputs;
    std::byte* starts[inputs_count + 1];
    bool are_vectors = true;
    FASTTTS_UNROLL
    for (int k = 0; k <= inputs_count; ++k) {
      const Operand& input = job_.inputs[k];
      starts[k] = segment_.start_in(input);
      are_vectors &= k == mask || input.stride == 0 || holds_vectors(input, starts[k]);
      inputs[k] = {{k == mask ? 1.0F : 0.0F}};
      if (input.data != nullptr && input.stride == 0 && segment_.length > 0)
        fetch<false>(input, starts[k], {0, 1}, inputs[k]);
    }

    // An input that is absent, or is broadcast along the row, keeps the value that it gets here.
    FASTTTS_UNROLL
    for (int k = 0; k <= inputs_count; ++k) {
      convert<false>(job_.inputs[k], inputs[k]);
      inputs[k] = {{inputs[k][0], inputs[k][0], inputs[k][0], inputs[k][0]}};
    }

    // A partial quad is loaded as a vector too, if it overhangs into other rows of the same inputs.
    const Partition& partition = job_.partition;
    const bool may_overhang = partition.rows_adjoin && partition.length >= quad_size &&
                              segment_.row > 0 && segment_.row + 1 < partition.rows;

    FASTTTS_ROLLED
    for (int first = quad_size * team_.member() - shift_; first < segment_.length;
         first += quad_size * team_.size()) {
      if (first <= -quad_size) continue;
      // Hiding the index stops the compiler from keeping a running address for each operand and
      // type.
      const Span span{simt::opaque(first), segment_.length};
      const Operand& weights = job_.inputs[mask];
      const bool fetches_mask = weights.stride != 0 && !is_mask_shared_;
      if (fetches_mask) fetch<false>(weights, starts[mask], span, inputs[mask]);
      if (are_vectors && (may_overhang || span.is_whole())) {
        load<true>(starts, span, inputs);
      } else {
        load<false>(starts, span, inputs);
      }
      if (fetches_mask) convert<false>(weights, inputs[mask]);
      if (is_mask_shared_) SharedMask::read(span, inputs[mask]);
      use(span, inputs, dropouts.factors(segment_, span)...);
    }
  }

  template <bool as_vectors>
  FASTTTS_DEVICE void load(std::byte* const* starts, Span span, Inputs& inputs) const {
    FASTTTS_UNROLL
    for (int k = 0; k < inputs_count; ++k) {
      if (job_.inputs[k].stride != 0) fetch<as_vectors>(job_.inputs[k], starts[k], span, inputs[k]);
    }
    FASTTTS_UNROLL
    for (int k = 0; k < inputs_count; ++k) {
      if (job_.inputs[k].stride != 0) convert<as_vectors>(job_.inputs[k], inputs[k]);
    }
  }

  template <int count>
  static FASTTTS_DEVICE void apply_mask(const Quad& weights, Quad (&results)[count]) {
    FASTTTS_UNROLL
    for (Quad& result : results) {
      FASTTTS_UNROLL
      for (int slot = 0; slot < quad_size; ++slot)
        result[slot] = weights[slot] == 0 ? 0 : result[slot] * weights[slot];
    }
  }

  /// Stores each result, or adds it to its sums.
  template <bool as_vectors, int count>
  FASTTTS_DEVICE void deliver(const Quad (&results)[count], std::byte* const* starts, Span span,
                              Quad (&sums)[count]) const {
    FASTTTS_UNROLL
    for (int k = 0; k < count; ++k) {
      const Operand& output = job_.outputs[k];
      if (job_.is_sum(k)) {
        FASTTTS_UNROLL
        for (int slot = 0; slot < quad_size; ++slot) {
          if (as_vectors || span.has(slot)) sums[k][slot] += results[k][slot];
        }
      } else if (output.data != nullptr) {
        store_quad<as_vectors>(output, starts[k], span, results[k]);
      }
    }
  }

  const Job<inputs_count, outputs_count>& job_;
  Team team_;
  bool has_task_;
  bool is_mask_shared_;
  Segment segment_;
  int shift_;  ///< How far before the segment the first quad starts.
};

}  // namespace fasttts::detail::loops
