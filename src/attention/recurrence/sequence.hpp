// What the two passes over a sequence share. Like the layers, they are compiled once for the CPU
// and once for the GPU. Each back end defines `Runner`:
//
//     Runner(operation, where, carver, batch, depth)   `depth` bounds the sum of a stage's depths.
//     runner.start({rows...})        Shows it every [S,B,depth] whose steps will be a term's rows.
//     runner.pack(weight, packed)    Once for the whole sequence, after `start`.
//     runner.run(stage)
//     runner.run(stage, beside)      `beside` is independent and has no terms. Both have one gate.
#pragma once

#define FASTTTS_LOOPS_TARGET_INCLUDE "attention/recurrence/product-inl.hpp"
#include "core/cells.hpp"
#include "fasttts/attention/detail/recurrence.hpp"

#ifdef FASTTTS_LOOPS_ON_CUDA
#include "attention/recurrence/runner.cuh"
#else
#include "attention/recurrence/runner.hpp"
#endif

namespace fasttts::detail::stages {

using loops::Space;
using loops::Where;

/// Step `index` of a sequence. It is absent if the sequence is, or has no such step.
template <class Sequence>
auto step_of(const Sequence& sequence, std::int64_t index) -> decltype(sequence[0]) {
  if (sequence.data() == nullptr || index < 0 || index >= sequence.extent(0)) return {};
  return sequence[index];
}

/// `count` columns from `first`, or nothing if the matrix is absent.
template <class AnyMatrix>
AnyMatrix columns_of(const AnyMatrix& matrix, int first, int count) {
  return matrix.data() == nullptr ? matrix : matrix.sliced(1, first, first + count);
}

template <int Rank, class AnySpace>
RealInput<Rank, AnySpace> as_input(const RealOutput<Rank, AnySpace>& view) {
  return view.visit([](auto typed) { return RealInput<Rank, AnySpace>(typed); });
}

/// The product, plus an input.
struct Affine {
  static constexpr int gates = 1;
  static constexpr int inputs = 1;
  static constexpr int outputs = 1;

  template <class Real>
  FASTTTS_FORMULA auto operator()(const std::array<Real, gates>& sums,
                                  const std::array<Real, inputs>& values) const {
    return std::array{sums[0] + values[0]};
  }
};

/// A call's checked sizes.
template <class AnySpace>
struct Sequence {
  std::int64_t steps;
  int batch;
  int units;  ///< H
  Cell cell;
  LocationProblem<AnySpace> attention{};  ///< Its sizes are zero if there is none.

  Sequence(const Check& check, const Recurrence<AnySpace>& layer,
           const RecurrenceTrace<AnySpace>& trace)
      : steps(trace.gates.extent(0)),
        batch(static_cast<int>(trace.gates.extent(1))),
        units(static_cast<int>(trace.gates.extent(2) / 4)),
        cell{layer.is_gru, is_given(layer.mask) && !layer.is_zoneout} {
    check.range("the number of steps", steps, 1, INT32_MAX);
    check.range("the batch size", trace.gates.extent(1), 1, 1 << 16);
    check.range("the number of units", trace.gates.extent(2) / 4, 1, 1 << 16);
    check.output("gates", trace.gates, shape(4 * units));
    if (layer.attends()) check_attention(check, layer, trace);
    check.input("weight", layer.weight, {std::int64_t{4} * units, width()});
    check.output("states", trace.states, shape(width()));
    if (is_given(layer.mask)) check.input("mask", layer.mask, shape(units));
    if (layer.is_gru) {
      check.that(trace.cells.data() == nullptr, "a GRU has no cells");
    } else {
      check.output("cells", trace.cells, shape(units));
    }
  }

  int width() const { return units + attention.memory_channels; }
  Shape<3> shape(int columns) const { return {steps, batch, columns}; }

  LocationProblem<AnySpace> attention_at(const RecurrenceTrace<AnySpace>& trace,
                                         std::int64_t step) const {
    LocationProblem<AnySpace> problem = attention;
    problem.query = trace.queries[step];
    problem.history = trace.histories[step];
    return problem;
  }

 private:
  void check_attention(const Check& check, const Recurrence<AnySpace>& layer,
                       const RecurrenceTrace<AnySpace>& trace) {
    LocationInputs<AnySpace> first = layer.attention;
    const std::int64_t tokens = first.keys.extent(1);
    const std::int64_t channels = first.keys.extent(2);
    check.range("the number of tokens", tokens, 1, 1 << 20);
    check.range("the number of channels of memory", first.memory.extent(2), 1, 1 << 16);
    check.input("to_query", layer.to_query, {channels, units});
    check.output("alignments", trace.alignments, {steps, batch, tokens});
    check.output("queries", trace.queries, {steps, batch, channels});
    check.output("histories", trace.histories, {steps, batch, 2, tokens});
    check.output("saved", trace.saved, {steps, batch});
    check.optional_output("status", trace.status, {batch});
    first.query = step_of(trace.queries, 0);
    first.history = trace.histories[0];
    attention = checked(check, first, layer.options);
  }
};

}  // namespace fasttts::detail::stages
