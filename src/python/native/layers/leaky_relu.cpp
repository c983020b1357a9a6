#include <fasttts/layers/leaky_relu.hpp>

#include "native/layers.hpp"

namespace fasttts::python {
namespace {

/// [B,C,H,W] is viewed as [B,C,H*W].
template <template <int, class> class AnyTensor, class Where>
auto merged(const Call<Where>& call, const char* name, const OptionalTensor& tensor) {
  using Result = AnyTensor<3, SpaceOf<Where>>;
  return tensor ? reshaped<Result, 3>(call, name, *tensor) : Result();
}

void forward(const Context& context, const OptionalTensor& x, const OptionalTensor& bias,
             const OptionalTensor& residual, const OptionalTensor& mask, double slope,
             const OptionalTensor& activation, const OptionalTensor& sum) {
  dispatch(context, [&](const auto& call) {
    using Space = SpaceOf<decltype(call.where)>;
    const LeakyReluInputs<Space> inputs{
        merged<RealInput>(call, "x", x), reals<1>(call, "bias", bias),
        merged<RealInput>(call, "residual", residual), reals<3>(call, "mask", mask)};
    const LeakyReluOutputs<Space> out{merged<RealOutput>(call, "activation", activation),
                                      merged<RealOutput>(call, "sum", sum)};
    call.run(0, [&](auto /*workspace*/) { bias_leaky_relu(call.where, inputs, out, slope); });
  });
}

void backward(const Context& context, const OptionalTensor& activation,
              const OptionalTensor& grad_activation, const OptionalTensor& grad_sum,
              const OptionalTensor& mask, double slope, const OptionalTensor& grad_x,
              const OptionalTensor& grad_bias) {
  dispatch(context, [&](const auto& call) {
    using Space = SpaceOf<decltype(call.where)>;
    const LeakyReluBackwardInputs<Space> inputs{
        merged<RealInput>(call, "activation", activation),
        merged<RealInput>(call, "grad_activation", grad_activation),
        merged<RealInput>(call, "grad_sum", grad_sum), reals<3>(call, "mask", mask)};
    const LeakyReluGradients<Space> gradients{merged<RealOutput>(call, "grad_x", grad_x),
                                              real_output<1>(call, "grad_bias", grad_bias)};
    call.run(bias_leaky_relu_backward_workspace_bytes(call.where, inputs, gradients),
             [&](auto workspace) {
               bias_leaky_relu_backward(call.where, inputs, gradients, workspace, slope);
             });
  });
}

/// For `diagnose`: whether the bias's gradient takes a second launch, for a gradient of this
/// layout.
bool sums_twice(const Shape<3>& shape, const Shape<3>& strides) {
  float unread = 0;
  const HostView<float, 3> gradient(&unread, shape, strides);
  const HostView<float, 1> bias(&unread, {shape[1]});
  return bias_leaky_relu_backward_workspace_bytes(Cpu{}, {{}, {}, gradient}, {{}, bias}) > 0;
}

const LayerBinding binding([](nb::module_& module) {
  module.def("bias_leaky_relu", forward);
  module.def("bias_leaky_relu_backward", backward);
  module.def("bias_leaky_relu_sums_twice", sums_twice);
});

}  // namespace
}  // namespace fasttts::python
