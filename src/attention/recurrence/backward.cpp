// The backward pass over a sequence, from its last step to its first.
#include "attention/recurrence/sequence.hpp"

namespace fasttts::detail {
namespace stages {
namespace {

/// Its inputs are the four gates, the old hidden and cell states and the mask. For each new state
/// they are followed by its upstream gradient and by what the next step's cell has carried back.
/// The products are the rest of the hidden state's gradient.
struct CellBackward {
  static constexpr int gates = 1;
  static constexpr int inputs = 11;
  static constexpr int outputs = 6;

  Cell cell;

  template <class Real>
  FASTTTS_FORMULA auto operator()(const std::array<Real, gates>& sums,
                                  const std::array<Real, inputs>& values) const {
    return cell.backward(Gates<Real>{values[0], values[1], values[2], values[3]}, values[4],
                         values[5], values[6], sums[0] + values[7] + values[8],
                         values[9] + values[10]);
  }
};

/// Its inputs are an alignment's upstream gradient, the gradients of the next step's two histories,
/// and the total of the second history's over the steps after that. It gives the alignment's whole
/// gradient, and the new total.
struct HistoryBackward {
  static constexpr int gates = 1;
  static constexpr int inputs = 4;
  static constexpr int outputs = 2;

  template <class Real>
  FASTTTS_FORMULA auto operator()(const std::array<Real, gates>& /*sums*/,
                                  const std::array<Real, inputs>& values) const {
    const Real total = values[2] + values[3];
    return std::array{values[0] + values[1] + total, total};
  }
};

constexpr const char* operation = "recurrence_backward";

class Backward : Sequence<Space> {
 public:
  using Upstream = RecurrenceUpstream<Space>;
  using Gradients = RecurrenceGradients<Space>;

  Backward(Where where, const Recurrence<Space>& layer, const RecurrenceTrace<Space>& trace,
           Carver& carver)
      : Sequence(Check(operation), layer, trace),
        where_(where),
        layer_(layer),
        trace_(trace),
        runner_(operation, where, carver, batch, 4 * units + attention.channels),
        gates_to_hidden_(PackedWeights::take(carver, 1, units, 4 * units)),
        gates_to_context_(PackedWeights::take(carver, 1, attention.memory_channels, 4 * units)),
        query_to_hidden_(PackedWeights::take(carver, 1, units, attention.channels)),
        carried_(take_array<float, 3, Space>(carver, {2, batch, units})),
        of_tokens_(take_array<float, 3, Space>(carver, {4, batch, attention.tokens})),
        attention_workspace_(carver.take<std::byte>(
            layer.attends() ? attention_backward_bytes(where, attention) : 0)) {}

  void run(const Upstream& upstream, const Gradients& out) {
    check(upstream, out);
    const RealInput<2, Space> transposed = layer_.weight.transposed(0, 1);
    runner_.start({as_input(out.gates), as_input(layer_.attends() ? out.queries : out.gates)});
    runner_.pack(transposed.sliced(0, 0, units), gates_to_hidden_);
    if (layer_.attends()) {
      runner_.pack(transposed.sliced(0, units, width()), gates_to_context_);
      runner_.pack(layer_.to_query.transposed(0, 1), query_to_hidden_);
    }
    for (std::int64_t step = steps - 1; step >= 0; --step) {
      if (layer_.attends()) run_attention(upstream, out, step);
      run_cell(upstream, out, step);
    }
  }

 private:
  void check(const Upstream& upstream, const Gradients& out) const {
    const Check check(operation);
    if (is_given(upstream.states))
      check.input("the gradient of states", upstream.states, shape(width()));
    if (is_given(upstream.cells))
      check.input("the gradient of cells", upstream.cells, shape(units));
    check.output("the gradient of gates", out.gates, shape(4 * units));
    if (!layer_.attends()) return;
    if (is_given(upstream.alignments))
      check.input("the gradient of alignments", upstream.alignments, shape(attention.tokens));
    check.output("the gradient of queries", out.queries, shape(attention.channels));
    check.output("the gradient of contexts", out.contexts, shape(attention.memory_channels));
    check.optional_output("the gradient of keys", out.keys, attention.keys.shape());
    check.optional_output("the gradient of v", out.v, attention.v.shape());
    check.optional_output("the gradient of filters", out.filters, attention.filters.shape());
    check.optional_output("the gradient of projection", out.projection,
                          attention.projection.shape());
  }

  /// What the next step has left in the workspace. For the last step it is absent.
  RealInput<2, Space> from_next(View<float, 2, Space> matrix, std::int64_t step) const {
    return step + 1 < steps ? RealInput<2, Space>(matrix) : RealInput<2, Space>();
  }

  void run_attention(const Upstream& upstream, const Gradients& out, std::int64_t step) const {
    const auto of_histories = of_tokens_.sliced(0, 0, 2);
    const auto of_alignment = of_tokens_[2];
    const auto total = of_tokens_[3];
    const Stage<Affine, Space> context{
        {},
        batch,
        attention.memory_channels,
        {{{step_of(as_input(out.gates), step + 1), gates_to_context_}}},
        {columns_of(step_of(upstream.states, step), units, attention.memory_channels)},
        {out.contexts[step]}};
    const Stage<HistoryBackward, Space> history{
        {},
        batch,
        attention.tokens,
        {},
        {step_of(upstream.alignments, step), from_next(of_histories[0], step),
         from_next(of_histories[1], step), from_next(total, step)},
        {of_alignment, total}};
    runner_.run(context, history);
    attend_backward(where_, attention_at(trace_, step),
                    {trace_.alignments[step], trace_.saved[step], out.contexts[step], of_alignment},
                    {out.queries[step], of_histories.transposed(0, 1), out.keys, /*memory=*/{},
                     out.v, out.filters, out.projection, /*accumulate=*/step + 1 < steps},
                    attention_workspace_);
  }

  void run_cell(const Upstream& upstream, const Gradients& out, std::int64_t step) const {
    const auto gate = [this](const auto& all, int index) {
      return columns_of(all, index * units, units);
    };
    const RealInput<2, Space> gates = as_input(trace_.gates[step]);
    const RealOutput<2, Space> of_gates = out.gates[step];
    const auto of_query = layer_.attends() ? as_input(out.queries[step]) : RealInput<2, Space>();
    runner_.run(Stage<CellBackward, Space>{
        {cell},
        batch,
        units,
        {{{step_of(as_input(out.gates), step + 1), gates_to_hidden_},
          {of_query, query_to_hidden_}}},
        {gate(gates, 0), gate(gates, 1), gate(gates, 2), gate(gates, 3),
         columns_of(step_of(as_input(trace_.states), step - 1), 0, units),
         step_of(trace_.cells, step - 1), step_of(layer_.mask, step),
         columns_of(step_of(upstream.states, step), 0, units), from_next(carried_[0], step),
         step_of(upstream.cells, step), from_next(carried_[1], step)},
        {gate(of_gates, 0), gate(of_gates, 1), gate(of_gates, 2), gate(of_gates, 3), carried_[0],
         carried_[1]}});
  }

  Where where_;
  const Recurrence<Space>& layer_;
  const RecurrenceTrace<Space>& trace_;
  Runner runner_;
  PackedWeights gates_to_hidden_;
  PackedWeights gates_to_context_;
  PackedWeights query_to_hidden_;
  View<float, 3, Space> carried_;    ///< [2,B,H]: a cell's gradients for the old states
  View<float, 3, Space> of_tokens_;  ///< [4,B,T]: the inputs and outputs of `HistoryBackward`
  std::byte* attention_workspace_;
};

}  // namespace
}  // namespace stages

using loops::Space;

template <>
std::int64_t recurrence_backward_workspace_bytes(loops::Where where, const Recurrence<Space>& layer,
                                                 const RecurrenceTrace<Space>& trace) {
  Carver measure;
  [[maybe_unused]] const stages::Backward dry_run(where, layer, trace, measure);
  return measure.bytes();
}

template <>
void recurrence_backward(loops::Where where, const Recurrence<Space>& layer,
                         const RecurrenceTrace<Space>& trace,
                         const RecurrenceUpstream<Space>& upstream,
                         const RecurrenceGradients<Space>& out, Workspace<Space> workspace) {
  Check(stages::operation)
      .workspace(workspace, recurrence_backward_workspace_bytes(where, layer, trace));
  Carver carver(workspace.data());
  stages::Backward(where, layer, trace, carver).run(upstream, out);
}

}  // namespace fasttts::detail
