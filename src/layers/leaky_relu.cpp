// Bias, residual and leaky ReLU. The backward pass takes the sum's sign from the activation, which
// the next convolution keeps in memory anyway.
#include "fasttts/layers/leaky_relu.hpp"

#include "core/loops/loops.hpp"
#include "layers/views.hpp"

namespace fasttts {
namespace {

namespace loops = detail::loops;
using detail::per_channel;
using loops::Space;

struct LeakyRelu : loops::Elementwise {
  float slope;

  template <class Real>
  FASTTTS_FORMULA auto forward(Real x, Real bias, Real residual) const {
    const Real sum = (x + bias) + residual;
    return std::array{select(sum > 0, sum, sum * slope), sum};
  }

  template <class Real>
  FASTTTS_FORMULA auto backward(Real grad_activation, Real activation, Real grad_sum) const {
    const Real total = select(activation > 0, grad_activation, grad_activation * slope) + grad_sum;
    return std::array{total, total};
  }

  /// A negative mask has changed the sign of the activation.
  template <class Real>
  FASTTTS_FORMULA auto backward(Real grad_activation, Real activation, Real grad_sum,
                                Real mask) const {
    return backward(grad_activation, select(mask < 0, -activation, activation), grad_sum);
  }
};

LeakyRelu functor_of(const detail::Check& check, double slope) {
  check.range("slope", slope, 0, 1);
  return {{}, static_cast<float>(slope)};
}

loops::Operands<3, 2, Space> backward_operands(const detail::Check& check,
                                               const LeakyReluBackwardInputs<Space>& inputs,
                                               const LeakyReluGradients<Space>& gradients) {
  // An empty gradient may have no data, but it still has its shape.
  const bool is_activated = inputs.grad_activation.shape() != Shape<3>{};
  const Shape<3> shape = (is_activated ? inputs.grad_activation : inputs.grad_sum).shape();
  if (is_activated) {
    check.input("grad_activation", inputs.grad_activation);
    check.input("activation", inputs.activation, shape);
  }
  if (inputs.grad_sum.shape() != Shape<3>{}) check.input("grad_sum", inputs.grad_sum, shape);
  if (inputs.mask.data() != nullptr) check.input("mask", inputs.mask, {shape[0], 1, shape[2]});
  check.optional_output("the gradient of x", gradients.x, shape);
  check.optional_output("the gradient of bias", gradients.bias, {shape[1]});
  loops::Operands<3, 2, Space> operands{
      shape,
      {inputs.grad_activation, inputs.activation, inputs.grad_sum},
      {gradients.x, per_channel(gradients.bias)},
      inputs.mask};
  // The loops follow the layout of the first input. A slope of 1 passes that input on unchanged.
  if (!is_activated) operands.inputs = {inputs.grad_sum};
  return operands;
}

}  // namespace

template <>
void bias_leaky_relu(loops::Where where, const LeakyReluInputs<Space>& inputs,
                     const LeakyReluOutputs<Space>& out, double slope) {
  constexpr const char* name = "bias_leaky_relu";
  const detail::Check check(name);
  check.input("x", inputs.x);
  const Shape<3>& shape = inputs.x.shape();
  if (inputs.bias.data() != nullptr) check.input("bias", inputs.bias, {shape[1]});
  if (inputs.residual.data() != nullptr) check.input("residual", inputs.residual, shape);
  if (inputs.mask.data() != nullptr) check.input("mask", inputs.mask, {shape[0], 1, shape[2]});
  check.optional_output("the activation", out.activation, shape);
  check.optional_output("the sum", out.sum, shape);
  loops::Operands<3, 2, Space> operands{shape,
                                        {inputs.x, per_channel(inputs.bias), inputs.residual},
                                        {out.activation, out.sum},
                                        inputs.mask};
  // With the channels last, a GPU thread that keeps to one channel reads its bias only once.
  operands.keeps_axes = std::is_same_v<loops::Where, Cuda> && inputs.bias.data() != nullptr;
  loops::forward({name, where}, functor_of(check, slope), operands);
}

template <>
void bias_leaky_relu_backward(loops::Where where, const LeakyReluBackwardInputs<Space>& inputs,
                              const LeakyReluGradients<Space>& gradients,
                              Workspace<Space> workspace, double slope) {
  constexpr const char* name = "bias_leaky_relu_backward";
  const detail::Check check(name);
  const auto operands = backward_operands(check, inputs, gradients);
  LeakyRelu functor = functor_of(check, slope);
  if (inputs.grad_activation.data() == nullptr) functor.slope = 1;
  if (inputs.mask.data() == nullptr || functor.slope == 1)
    return loops::backward({name, where, workspace}, functor, operands);
  const auto& [grad_activation, activation, grad_sum] = operands.inputs;
  loops::backward({name, where, workspace}, functor,
                  loops::Operands<4, 2, Space>{operands.shape,
                                               {grad_activation, activation, grad_sum, inputs.mask},
                                               operands.outputs,
                                               inputs.mask});
}

template <>
std::int64_t bias_leaky_relu_backward_workspace_bytes(loops::Where /*where*/,
                                                      const LeakyReluBackwardInputs<Space>& inputs,
                                                      const LeakyReluGradients<Space>& gradients) {
  constexpr const char* name = "bias_leaky_relu_backward";
  return loops::workspace_bytes<LeakyRelu>(
      name, backward_operands(detail::Check(name), inputs, gradients));
}

}  // namespace fasttts
