// The row that a functor sees on a GPU. A team of threads shares each segment, a quad at a time.
#pragma once

#include <array>
#include <tuple>
#include <utility>

#include "core/loops/quad.cuh"
#include "core/loops/real.cuh"
#include "core/warp_reduce.cuh"

namespace fasttts::detail::loops {

/// The threads of one segment. They are neighboring lanes, or if the lanes take rows, the same lane
/// of each of the block's warps.
class Team {
 public:
  static constexpr int block_size = 256;
  static constexpr int warps = block_size / simt::warp_size;
  static constexpr int shared_bytes = block_size * sizeof(float);

  explicit constexpr Team(const Partition& partition)
      : spans_warps_(partition.lanes_take_rows),
        is_small_(partition.lanes_take_rows || partition.length <= 64) {}

  constexpr int size() const { return is_small_ ? warps : simt::warp_size; }
  constexpr int teams_per_block() const { return is_small_ ? simt::warp_size : warps; }

  FASTTTS_DEVICE int index_in_block() const {
    const unsigned thread = simt::thread_index();
    return spans_warps_ ? simt::lane_index()
           : is_small_  ? thread / warps
                        : thread / simt::warp_size;
  }

  FASTTTS_DEVICE int member() const {
    const unsigned thread = simt::thread_index();
    return spans_warps_ ? thread / simt::warp_size : thread & (size() - 1);
  }

  /// Adds the team's sums, and gives every member the total. The whole block must call it.
  ///
  /// A row's alignment rotates its elements among the lanes and their slots. Each step here adds
  /// sums that are half of the remaining cycle apart, so a rotation changes no bit of the total.
  FASTTTS_DEVICE float total(Quad sums) const {
    const auto add = [](float a, float b) { return a + b; };
    if (!spans_warps_) {
      FASTTTS_UNROLL
      for (int slot = 0; slot < quad_size; ++slot)
        sums[slot] = is_small_ ? warp_reduce<warps>(sums[slot], add) : warp_sum(sums[slot]);
    }
    float sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    if (spans_warps_) {
      auto* shared = reinterpret_cast<float*>(simt::shared_memory());
      simt::store(shared + simt::thread_index(), sum);
      simt::sync_block();
      sum = 0;
      FASTTTS_UNROLL
      for (int warp = 0; warp < warps; ++warp)
        sum += simt::load(shared + warp * simt::warp_size + simt::lane_index());
      simt::sync_block();
    }
    return sum;
  }

 private:
  bool spans_warps_;
  bool is_small_;
};

/// `RowWise` describes it. A team beyond the last task has an empty segment, and still takes part
/// in the block's sums.
template <int inputs_count, int outputs_count>
class Row {
 public:
  FASTTTS_DEVICE Row(const Job<inputs_count, outputs_count>& job, int block)
      : job_(job), team_(job.partition) {
    const int task = block * team_.teams_per_block() + team_.index_in_block();
    has_task_ = task < job.partition.tasks();
    segment_ = has_task_ ? job.partition.segment(task) : Segment{};

    // The quads start where the first input is aligned. A row of odd length then has one partial
    // quad at each end, and so does every operand whose rows are aligned alike.
    const Operand& lead = job.inputs[0];
    const auto address = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(segment_.in(lead)));
    const bool is_shifted = lead.stride == 1 && !job.partition.lanes_take_rows;
    const int shift = is_shifted ? (address >> lead.element_bytes() / 2) % quad_size : 0;
    first_ = quad_size * team_.member() - shift;

    FASTTTS_UNROLL
    for (int k = 0; k <= inputs_count; ++k) {
      const Operand& input = job.inputs[k];
      cursors_[k] = Cursor(input, segment_, first_);
      const bool is_broadcast = input.data != nullptr && input.stride == 0 && segment_.length > 0;
      constants_[k] = is_broadcast ? cursors_[k].front(input) : k == job.mask ? 1 : 0;
    }
  }

  FASTTTS_DEVICE float length() const { return static_cast<float>(segment_.length); }

  template <class Term>
  FASTTTS_DEVICE Real sum(const Term& term) const {
    Quad sums{};
    for_each_quad([&](Span span, const Inputs& inputs) {
      FASTTTS_UNROLL
      for (int slot = 0; slot < quad_size; ++slot) {
        const Real value = apply(term, inputs, slot, Indices());
        sums[slot] += span.has(slot) && inputs[inputs_count][slot] != 0 ? value.value : 0;
      }
    });
    return team_.total(sums);
  }

  template <class Formula>
  FASTTTS_DEVICE void write(const Formula& formula) const {
    constexpr int count = std::tuple_size_v<decltype(apply(formula, Inputs{}, 0, Indices()))>;
    static_assert(count <= outputs_count, "the formula has more results than there are outputs");
    Cursor cursors[count];
    Quad sums[count] = {};
    FASTTTS_UNROLL
    for (int k = 0; k < count; ++k) cursors[k] = Cursor(job_.outputs[k], segment_, first_);

    for_each_quad([&](Span span, const Inputs& inputs) {
      Quad outputs[count];
      FASTTTS_UNROLL
      for (int slot = 0; slot < quad_size; ++slot) {
        const auto results = apply(formula, inputs, slot, Indices());
        const float mask = inputs[inputs_count][slot];
        FASTTTS_UNROLL
        for (int k = 0; k < count; ++k) outputs[k][slot] = mask == 0 ? 0 : results[k].value * mask;
      }
      FASTTTS_UNROLL
      for (int k = 0; k < count; ++k) {
        const Operand& output = job_.outputs[k];
        if (output.is_sum) {
          FASTTTS_UNROLL
          for (int slot = 0; slot < quad_size; ++slot) {
            if (span.has(slot)) sums[k][slot] += outputs[k][slot];
          }
        } else if (output.data != nullptr) {
          cursors[k].store(output, span, outputs[k]);
        }
      }
    });

    FASTTTS_UNROLL
    for (int k = 0; k < count; ++k) {
      if (job_.outputs[k].is_sum) store(k, team_.total(sums[k]));
    }
  }

  FASTTTS_DEVICE void store(int index, Real value) const {
    const Operand& output = job_.outputs[index];
    if (output.data == nullptr || !has_task_ || team_.member() != 0) return;
    output.visit(segment_.in(output), [&](auto* to) {
      simt::store(to, simt::from_float<std::remove_pointer_t<decltype(to)>>(value.value));
    });
  }

 private:
  using Inputs = simt::Pack<float, quad_size>[inputs_count + 1];
  using Indices = std::make_index_sequence<inputs_count>;

  template <class Formula, std::size_t... k>
  static FASTTTS_DEVICE auto apply(const Formula& formula, const Inputs& inputs, int slot,
                                   std::index_sequence<k...> /*indices*/) {
    return formula(Real(inputs[k][slot])...);
  }

  template <class Use>
  FASTTTS_DEVICE void for_each_quad(const Use& use) const {
    FASTTTS_ROLLED
    for (int first = first_; first < segment_.length; first += quad_size * team_.size()) {
      const Span span{first, segment_.length};
      Cursor::Bits bits[inputs_count + 1] = {};
      FASTTTS_UNROLL
      for (int k = 0; k <= inputs_count; ++k) {
        if (job_.inputs[k].stride != 0) bits[k] = cursors_[k].fetch(job_.inputs[k], span);
      }
      Inputs inputs;
      FASTTTS_UNROLL
      for (int k = 0; k <= inputs_count; ++k) {
        const float constant = constants_[k];
        inputs[k] = job_.inputs[k].stride != 0 ? Cursor::decode(job_.inputs[k], bits[k])
                                               : Quad{{constant, constant, constant, constant}};
      }
      use(span, inputs);
    }
  }

  const Job<inputs_count, outputs_count>& job_;
  Team team_;
  bool has_task_;
  Segment segment_;
  int first_;  ///< Where this thread's first quad begins.
  Cursor cursors_[inputs_count + 1];
  float constants_[inputs_count + 1];  ///< The values of the inputs that are absent or broadcast.
};

}  // namespace fasttts::detail::loops
