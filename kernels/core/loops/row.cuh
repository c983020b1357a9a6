// What the two kinds of row that a functor sees on a GPU have in common.
#pragma once

#include <array>
#include <tuple>
#include <utility>

#include "core/loops/dropout.cuh"
#include "core/loops/real.cuh"
#include "core/loops/team.cuh"

namespace fasttts::detail::loops {

/// A team's segment, and the `slots` values of each input that a thread holds in a step. A team
/// that has no task has an empty segment, and still takes part in shuffles and barriers.
template <class Job, int slots>
class RowBase {
 protected:
  static constexpr int inputs_count = Job::mask;

  /// A team starts at a multiple of this many elements of the first input, so that two of its loads
  /// share no 32-byte sector.
  static constexpr int sector_size = 16;

  using Values = float[slots];

  template <int count>
  struct Inputs {
    std::byte* starts[count];
    Values values[count];
  };

  FASTTTS_DEVICE explicit RowBase(const Job& job) : job_(job), team_(job.partition) {}

  FASTTTS_DEVICE std::byte* start_in(const Operand& operand) const {
    return address_in(operand, segment_.item, segment_.row, segment_.start);
  }

  /// An input that is absent, or is broadcast along the row, keeps the value that it gets here.
  template <int count>
  FASTTTS_DEVICE void start(Inputs<count>& inputs) const {
    float constants[count][1];
    FASTTTS_UNROLL
    for (int k = 0; k < count; ++k) {
      const Operand& input = job_.inputs[k];
      constants[k][0] = 0;
      inputs.starts[k] = nullptr;
      if (input.data == nullptr) continue;
      inputs.starts[k] = start_in(input);
      if (input.stride == 0)
        fetch_one(input.element, {segment_.length > 0, inputs.starts[k]}, constants[k]);
    }
    FASTTTS_UNROLL
    for (int k = 0; k < count; ++k) {
      const float constant = widened(job_.inputs[k].element, constants[k][0]);
      FASTTTS_UNROLL
      for (float& value : inputs.values[k]) value = constant;
    }
  }

  template <class Formula, class... Factors>
  static FASTTTS_DEVICE auto apply(const Formula& formula, const Values* inputs, int slot,
                                   Factors... keep) {
    return apply_to(formula, inputs, slot, std::make_index_sequence<inputs_count>(), keep...);
  }

  template <class Formula, class... Dropouts>
  static constexpr int results_of = std::tuple_size_v<decltype(apply(
      std::declval<Formula>(), nullptr, 0, Real(std::declval<Dropouts>().gain())...))>;

  template <class Formula, int count, class... Factors>
  static FASTTTS_DEVICE void apply_to_all(const Formula& formula, const Values* inputs,
                                          Values (&results)[count], Factors... keep) {
    static_assert(inputs_count + count <= Job::operands, "the formula has too many results");
    FASTTTS_UNROLL
    for (int slot = 0; slot < slots; ++slot) {
      const auto values = apply(formula, inputs, slot, keep[slot]...);
      FASTTTS_UNROLL
      for (int k = 0; k < count; ++k) results[k][slot] = values[k].value;
    }
  }

  template <int count>
  static FASTTTS_DEVICE void apply_mask(float weight, int slot, Values (&results)[count]) {
    FASTTTS_UNROLL
    for (Values& result : results) result[slot] = weight == 0 ? 0 : result[slot] * weight;
  }

  FASTTTS_DEVICE void store_sum(const Operand& output, float sum) const {
    store_one(output.element, address_in(output, segment_.item, segment_.row, segment_.index), sum);
  }

  const Job& job_;
  Team team_;
  Segment segment_{};

 private:
  template <class Formula, std::size_t... k, class... Factors>
  static FASTTTS_DEVICE auto apply_to(const Formula& formula, const Values* inputs, int slot,
                                      std::index_sequence<k...> /*indices*/, Factors... keep) {
    return formula(Real(inputs[k][slot])..., keep...);
  }
};

}  // namespace fasttts::detail::loops
