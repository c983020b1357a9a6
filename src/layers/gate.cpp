// WaveNet's gated activation.
#include "core/loops/loops.hpp"
#include "fasttts/layers/wavenet.hpp"
#include "layers/views.hpp"

namespace fasttts {
namespace {

namespace loops = detail::loops;
using detail::halves_of;
using loops::Space;

struct Gate : loops::Elementwise {
  template <class Real>
  FASTTTS_FORMULA auto forward(Real a, Real b, Real g_a, Real g_b) const {
    return std::array{tanh(a + g_a) * sigmoid(b + g_b)};
  }

  template <class Real>
  FASTTTS_FORMULA auto backward(Real a, Real b, Real g_a, Real g_b, Real gradient) const {
    const Real filter = tanh(a + g_a);
    const Real gate = sigmoid(b + g_b);
    const Real grad_a = gradient * gate * (1 - filter * filter);
    const Real grad_b = gradient * filter * gate * (1 - gate);
    return std::array{grad_a, grad_b, grad_a, grad_b};
  }
};

/// It is a functor of its own because the masks take registers even when they drop nothing.
struct GateWithDropout : loops::ElementwiseWithDropout<3> {
  template <class Real>
  FASTTTS_FORMULA auto forward(Real a, Real b, Real g_a, Real g_b, Real keep, Real keep_a,
                               Real keep_b) const {
    return std::array{Gate().forward(a * keep_a, b * keep_b, g_a, g_b)[0] * keep};
  }

  template <class Real>
  FASTTTS_FORMULA auto backward(Real a, Real b, Real g_a, Real g_b, Real gradient, Real keep,
                                Real keep_a, Real keep_b) const {
    const auto found = Gate().backward(a * keep_a, b * keep_b, g_a, g_b, gradient * keep);
    return std::array{found[0] * keep_a, found[1] * keep_b, found[2], found[3]};
  }
};

template <loops::Pass pass, class Operands>
void run_gate(const loops::Call& call, const IntegerInput<1, Space>& seed,
              const GateOptions& options, const Operands& operands) {
  const detail::Check check(call.operation);
  const GateWithDropout dropping{
      {{loops::Dropout(check, "dropout", options.dropout, seed, 0),
        loops::Dropout(check, "input_dropout", options.input_dropout, seed, 1),
        loops::Dropout(check, "input_dropout", options.input_dropout, seed, 2)}}};
  if (loops::drops_elements(dropping)) return loops::run<pass>(call, dropping, operands);
  loops::run<pass>(call, Gate{}, operands);
}

/// Checks the inputs, and returns the shape of the result.
Shape<3> checked_shape(const detail::Check& check, const GateInputs<Space>& inputs) {
  check.input("x", inputs.x);
  const auto [batch, channels, length] = inputs.x.shape();
  check.that(channels % 2 == 0, "x has ", channels, " channels, but must have an even number");
  if (inputs.mask.data() != nullptr) check.input("mask", inputs.mask, {batch, 1, length});
  if (inputs.conditioning.data() != nullptr) {
    check.input("conditioning", inputs.conditioning);
    const Shape<3>& given = inputs.conditioning.shape();
    check.that(given == inputs.x.shape() || given == Shape<3>{batch, channels, 1} ||
                   given == Shape<3>{1, channels, 1},
               "conditioning has shape ", detail::Printed<3>{given},
               ", but must be [B, 2C, T], [B, 2C, 1] or [1, 2C, 1], and x is ",
               detail::Printed<3>{inputs.x.shape()});
  }
  return {batch, channels / 2, length};
}

loops::Operands<5, 4, Space> backward_operands(const detail::Check& check,
                                               const GateInputs<Space>& inputs,
                                               const RealInput<3, Space>& gradient,
                                               const GateGradients<Space>& gradients) {
  const Shape<3> shape = checked_shape(check, inputs);
  check.optional_output("the gradient of x", gradients.x, inputs.x.shape());
  check.optional_output("the gradient of conditioning", gradients.conditioning,
                        inputs.conditioning.shape());
  const auto [a, b] = halves_of(inputs.x);
  const auto [g_a, g_b] = halves_of(inputs.conditioning);
  const auto [grad_a, grad_b] = halves_of(gradients.x);
  const auto [grad_g_a, grad_g_b] = halves_of(gradients.conditioning);
  return {shape, {a, b, g_a, g_b, gradient}, {grad_a, grad_b, grad_g_a, grad_g_b}, inputs.mask};
}

}  // namespace

template <>
void wavenet_gate(loops::Where where, const GateInputs<Space>& inputs,
                  const RealOutput<3, Space>& out, const GateOptions& options) {
  constexpr const char* name = "wavenet_gate";
  const detail::Check check(name);
  const Shape<3> shape = checked_shape(check, inputs);
  check.output("out", out, shape);
  const auto [a, b] = halves_of(inputs.x);
  const auto [g_a, g_b] = halves_of(inputs.conditioning);
  run_gate<loops::Pass::forward>(
      {name, where}, inputs.dropout_seed, options,
      loops::Operands<4, 1, Space>{shape, {a, b, g_a, g_b}, {out}, inputs.mask});
}

template <>
void wavenet_gate_backward(loops::Where where, const GateInputs<Space>& inputs,
                           const RealInput<3, Space>& gradient,
                           const GateGradients<Space>& gradients, Workspace<Space> workspace,
                           const GateOptions& options) {
  constexpr const char* name = "wavenet_gate_backward";
  const detail::Check check(name);
  const auto operands = backward_operands(check, inputs, gradient, gradients);
  check.input("gradient", gradient, operands.shape);
  run_gate<loops::Pass::backward>({name, where, workspace}, inputs.dropout_seed, options, operands);
}

template <>
std::int64_t wavenet_gate_backward_workspace_bytes(loops::Where /*where*/,
                                                   const GateInputs<Space>& inputs,
                                                   const GateGradients<Space>& gradients) {
  constexpr const char* name = "wavenet_gate_backward";
  return loops::workspace_bytes<Gate>(
      name, backward_operands(detail::Check(name), inputs, {}, gradients));
}

}  // namespace fasttts
