#include <fasttts/layers/depthwise.hpp>

#include "native/layers.hpp"

namespace fasttts::python {
namespace {

/// PyTorch's [C,1,K] as [C,K].
template <class AnyTensor>
auto filters_of(const AnyTensor& weight) {
  if (weight.extent(1) == 0) return decltype(weight[0])();
  return weight.transposed(0, 1)[0];
}

void forward(const Context& context, const Tensor& x, const Tensor& weight,
             const OptionalTensor& bias, const OptionalTensor& mask, std::int64_t dilation,
             const Tensor& out) {
  dispatch(context, [&](const auto& call) {
    const DepthwiseInputs<SpaceOf<decltype(call.where)>> inputs{
        reals<3>(call, "x", x), filters_of(reals<3>(call, "weight", weight)),
        reals<1>(call, "bias", bias), reals<3>(call, "mask", mask)};
    const auto result = real_output<3>(call, "out", out);
    call.run(depthwise_conv1d_workspace_bytes(call.where, inputs, dilation), [&](auto workspace) {
      depthwise_conv1d(call.where, inputs, result, workspace, dilation);
    });
  });
}

void backward(const Context& context, const Tensor& x, const Tensor& weight,
              const OptionalTensor& mask, std::int64_t dilation, const Tensor& gradient,
              const OptionalTensor& grad_x, const OptionalTensor& grad_weight,
              const OptionalTensor& grad_bias) {
  dispatch(context, [&](const auto& call) {
    using Space = SpaceOf<decltype(call.where)>;
    const DepthwiseInputs<Space> inputs{reals<3>(call, "x", x),
                                        filters_of(reals<3>(call, "weight", weight)),
                                        {},
                                        reals<3>(call, "mask", mask)};
    const auto upstream = reals<3>(call, "gradient", gradient);
    const DepthwiseGradients<Space> gradients{
        real_output<3>(call, "grad_x", grad_x),
        filters_of(real_output<3>(call, "grad_weight", grad_weight)),
        real_output<1>(call, "grad_bias", grad_bias)};
    call.run(depthwise_conv1d_backward_workspace_bytes(call.where, inputs, dilation),
             [&](auto workspace) {
               depthwise_conv1d_backward(call.where, inputs, upstream, gradients, workspace,
                                         dilation);
             });
  });
}

const LayerBinding binding([](nb::module_& module) {
  module.def("depthwise_conv1d", forward);
  module.def("depthwise_conv1d_backward", backward);
});

}  // namespace
}  // namespace fasttts::python
