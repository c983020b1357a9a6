// The forward pass over a sequence.
#include "attention/recurrence/sequence.hpp"

namespace fasttts::detail {
namespace stages {
namespace {

/// From the input's four gates, the old hidden and cell states and the mask, to the whole gates and
/// the new states.
struct CellForward {
  static constexpr int gates = 4;
  static constexpr int inputs = 7;
  static constexpr int outputs = 6;

  Cell cell;

  template <class Real>
  FASTTTS_FORMULA auto operator()(const Gates<Real>& sums,
                                  const std::array<Real, inputs>& values) const {
    const Gates<Real> whole{sums[0] + values[0], sums[1] + values[1], sums[2] + values[2],
                            sums[3] + values[3]};
    const auto states = cell.forward(whole, values[4], values[5], values[6]);
    return std::array{whole[0], whole[1], whole[2], whole[3], states[0], states[1]};
  }
};

/// From the last alignment and the sum of those before it, to the two histories.
struct HistoryForward {
  static constexpr int gates = 1;
  static constexpr int inputs = 2;
  static constexpr int outputs = 2;

  template <class Real>
  FASTTTS_FORMULA auto operator()(const std::array<Real, gates>& /*sums*/,
                                  const std::array<Real, inputs>& values) const {
    return std::array{values[0], values[0] + values[1]};
  }
};

constexpr const char* operation = "recurrence";

class Forward : Sequence<Space> {
 public:
  Forward(Where where, const Recurrence<Space>& layer, const RecurrenceTrace<Space>& trace,
          Carver& carver)
      : Sequence(Check(operation), layer, trace),
        where_(where),
        layer_(layer),
        trace_(trace),
        states_(as_input(trace.states)),
        runner_(operation, where, carver, batch, width()),
        to_gates_(PackedWeights::take(carver, 4, units, width())),
        to_query_(PackedWeights::take(carver, 1, attention.channels, units)),
        attention_workspace_(
            carver.take<std::byte>(layer.attends() ? attention_bytes(where, attention) : 0)) {}

  void run(const RealInput<3, Space>& inputs) {
    Check(operation).input("inputs", inputs, shape(4 * units));
    runner_.start({states_, states_.sliced(2, 0, units)});
    runner_.pack(layer_.weight, to_gates_);
    if (layer_.attends()) runner_.pack(layer_.to_query, to_query_);
    for (std::int64_t step = 0; step < steps; ++step) {
      run_cell(inputs[step], step);
      if (layer_.attends()) run_attention(step);
    }
  }

 private:
  void run_cell(const RealInput<2, Space>& input, std::int64_t step) const {
    const auto gate = [this](const auto& all, int index) {
      return columns_of(all, index * units, units);
    };
    const RealInput<2, Space> before = step_of(states_, step - 1);
    const RealOutput<2, Space> gates = trace_.gates[step];
    runner_.run(Stage<CellForward, Space>{
        {cell},
        batch,
        units,
        {{{before, to_gates_}}},
        {gate(input, 0), gate(input, 1), gate(input, 2), gate(input, 3),
         columns_of(before, 0, units), step_of(trace_.cells, step - 1), step_of(layer_.mask, step)},
        {gate(gates, 0), gate(gates, 1), gate(gates, 2), gate(gates, 3),
         columns_of(trace_.states[step], 0, units), step_of(trace_.cells, step)}});
  }

  void run_attention(std::int64_t step) const {
    const auto histories = trace_.histories.transposed(1, 2).transposed(0, 1);
    const Stage<Affine, Space> query{{},
                                     batch,
                                     attention.channels,
                                     {{{columns_of(states_[step], 0, units), to_query_}}},
                                     {},
                                     {trace_.queries[step]}};
    const Stage<HistoryForward, Space> history{
        {},
        batch,
        attention.tokens,
        {},
        {step_of(trace_.alignments, step - 1), step_of(histories[1], step - 1)},
        {histories[0][step], histories[1][step]}};
    runner_.run(query, history);
    const auto context = columns_of(trace_.states[step], units, attention.memory_channels);
    attend(where_, attention_at(trace_, step),
           {context, trace_.alignments[step], trace_.saved[step], trace_.status},
           attention_workspace_);
  }

  Where where_;
  const Recurrence<Space>& layer_;
  const RecurrenceTrace<Space>& trace_;
  RealInput<3, Space> states_;
  Runner runner_;
  PackedWeights to_gates_;
  PackedWeights to_query_;
  std::byte* attention_workspace_;
};

}  // namespace
}  // namespace stages

using loops::Space;

template <>
std::int64_t recurrence_workspace_bytes(loops::Where where, const Recurrence<Space>& layer,
                                        const RecurrenceTrace<Space>& trace) {
  Carver measure;
  [[maybe_unused]] const stages::Forward dry_run(where, layer, trace, measure);
  return measure.bytes();
}

template <>
void recurrence(loops::Where where, const Recurrence<Space>& layer,
                const RealInput<3, Space>& inputs, const RecurrenceTrace<Space>& trace,
                Workspace<Space> workspace) {
  Check(stages::operation).workspace(workspace, recurrence_workspace_bytes(where, layer, trace));
  Carver carver(workspace.data());
  stages::Forward(where, layer, trace, carver).run(inputs);
}

}  // namespace fasttts::detail
