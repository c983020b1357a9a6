#include <fasttts/layers/layer_norm.hpp>

#include "native/layers.hpp"

namespace fasttts::python {
namespace {

/// `tensors` are x, input_bias, residual, weight, bias, skip and mask.
template <class Where>
LayerNormInputs<SpaceOf<Where>> inputs_of(const Call<Where>& call, const TensorList& tensors,
                                          TensorRef seed) {
  return {reals<3>(call, "x", tensors.at(0)),        reals<1>(call, "input_bias", tensors.at(1)),
          reals<3>(call, "residual", tensors.at(2)), reals<1>(call, "weight", tensors.at(3)),
          reals<1>(call, "bias", tensors.at(4)),     reals<3>(call, "skip", tensors.at(5)),
          reals<3>(call, "mask", tensors.at(6)),     integers<1>(call, "seed", seed)};
}

Activation activation_of(int number) {
  detail::Check("python").range("the activation", number, 0, static_cast<int>(Activation::gelu));
  return static_cast<Activation>(number);
}

void forward(const Context& context, const TensorList& tensors, const OptionalTensor& seed,
             double epsilon, bool input_relu, double input_dropout, int activation, double dropout,
             const Tensor& out) {
  const LayerNormOptions options{epsilon, input_relu, input_dropout, activation_of(activation),
                                 dropout};
  dispatch(context, [&](const auto& call) {
    const auto inputs = inputs_of(call, tensors, seed);
    const auto result = real_output<3>(call, "out", out);
    call.run(channel_layer_norm_workspace_bytes(call.where, inputs.x.shape()), [&](auto workspace) {
      channel_layer_norm(call.where, inputs, result, workspace, options);
    });
  });
}

void backward(const Context& context, const TensorList& tensors, const OptionalTensor& seed,
              double epsilon, bool input_relu, double input_dropout, int activation, double dropout,
              const Tensor& gradient, const TensorList& found) {
  const LayerNormOptions options{epsilon, input_relu, input_dropout, activation_of(activation),
                                 dropout};
  dispatch(context, [&](const auto& call) {
    const auto inputs = inputs_of(call, tensors, seed);
    const auto upstream = reals<3>(call, "gradient", gradient);
    const LayerNormGradients<SpaceOf<decltype(call.where)>> gradients{
        real_output<3>(call, "grad_x", found.at(0)),
        real_output<1>(call, "grad_input_bias", found.at(1)),
        real_output<3>(call, "grad_residual", found.at(2)),
        real_output<1>(call, "grad_weight", found.at(3)),
        real_output<1>(call, "grad_bias", found.at(4)),
        real_output<3>(call, "grad_skip", found.at(5))};
    call.run(channel_layer_norm_backward_workspace_bytes(call.where, inputs.x.shape()),
             [&](auto workspace) {
               channel_layer_norm_backward(call.where, inputs, upstream, gradients, workspace,
                                           options);
             });
  });
}

const LayerBinding binding([](nb::module_& module) {
  module.def("channel_layer_norm", forward);
  module.def("channel_layer_norm_backward", backward);
});

}  // namespace
}  // namespace fasttts::python
