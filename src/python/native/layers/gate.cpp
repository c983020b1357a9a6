#include <fasttts/layers/wavenet.hpp>

#include "native/layers.hpp"

namespace fasttts::python {
namespace {

template <class Where>
GateInputs<SpaceOf<Where>> gate_inputs(const Call<Where>& call, TensorRef x, TensorRef conditioning,
                                       TensorRef mask, TensorRef seed) {
  return {reals<3>(call, "x", x), reals<3>(call, "conditioning", conditioning),
          reals<3>(call, "mask", mask), integers<1>(call, "seed", seed)};
}

void gate(const Context& context, const Tensor& x, const OptionalTensor& conditioning,
          const OptionalTensor& mask, const OptionalTensor& seed, double dropout,
          double input_dropout, const Tensor& out) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = gate_inputs(call, x, conditioning, mask, seed);
    const auto result = real_output<3>(call, "out", out);
    call.run(0, [&](auto /*workspace*/) {
      wavenet_gate(call.where, inputs, result, {dropout, input_dropout});
    });
  });
}

void gate_backward(const Context& context, const Tensor& x, const OptionalTensor& conditioning,
                   const OptionalTensor& mask, const OptionalTensor& seed, double dropout,
                   double input_dropout, const Tensor& gradient, const OptionalTensor& grad_x,
                   const OptionalTensor& grad_conditioning) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = gate_inputs(call, x, conditioning, mask, seed);
    const auto grad_out = reals<3>(call, "gradient", gradient);
    const GateGradients<SpaceOf<decltype(call.where)>> gradients{
        real_output<3>(call, "grad_x", grad_x),
        real_output<3>(call, "grad_conditioning", grad_conditioning)};
    call.run(wavenet_gate_backward_workspace_bytes(call.where, inputs, gradients),
             [&](auto workspace) {
               wavenet_gate_backward(call.where, inputs, grad_out, gradients, workspace,
                                     {dropout, input_dropout});
             });
  });
}

/// For `diagnose`. A sum that goes through the workspace takes a second launch.
int gate_backward_launches(const Shape<3>& shape, const Shape<3>& strides,
                           const Shape<3>& conditioning_shape) {
  float unread = 0;
  const HostView<float, 3> x(&unread, shape, strides);
  const HostView<float, 3> conditioning(&unread, conditioning_shape);
  return wavenet_gate_backward_workspace_bytes(Cpu{}, {x, conditioning}, {{}, conditioning}) > 0
             ? 2
             : 1;
}

const LayerBinding binding([](nb::module_& module) {
  module.def("wavenet_gate", gate);
  module.def("wavenet_gate_backward", gate_backward);
  module.def("wavenet_gate_backward_launches", gate_backward_launches);
});

}  // namespace
}  // namespace fasttts::python
