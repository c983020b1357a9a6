#include <fasttts/layers/act_norm.hpp>

#include "native/layers/flow.hpp"

namespace fasttts::python {
namespace {

/// The members of `ActNormInputs`, in order.
using Inputs = std::tuple<Tensor, Tensor, Tensor, OptionalTensor, bool>;

template <class Where>
ActNormInputs<SpaceOf<Where>> inputs_of(const Call<Where>& call, const Inputs& given) {
  const auto& [x, log_scale, bias, mask, inverse] = given;
  return {reals<3>(call, "x", x), reals<1>(call, "log_scale", log_scale),
          reals<1>(call, "bias", bias), reals<3>(call, "mask", mask), inverse};
}

void forward(const Context& context, const Inputs& given, const Tensor& y, const Tensor& log_det) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = inputs_of(call, given);
    const auto out = flow_outputs(call, y, log_det);
    call.run(act_norm_workspace_bytes(call.where, inputs, out),
             [&](auto workspace) { act_norm(call.where, inputs, out, workspace); });
  });
}

void backward(const Context& context, const Inputs& given, const OptionalTensor& grad_y,
              const OptionalTensor& grad_log_det, const OptionalTensor& grad_x,
              const OptionalTensor& grad_log_scale, const OptionalTensor& grad_bias) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = inputs_of(call, given);
    const auto upstream = flow_upstream(call, grad_y, grad_log_det);
    const ActNormGradients<SpaceOf<decltype(call.where)>> gradients{
        real_output<3>(call, "grad_x", grad_x),
        real_output<1>(call, "grad_log_scale", grad_log_scale),
        real_output<1>(call, "grad_bias", grad_bias)};
    call.run(act_norm_backward_workspace_bytes(call.where, inputs, upstream, gradients),
             [&](auto workspace) {
               act_norm_backward(call.where, inputs, upstream, gradients, workspace);
             });
  });
}

/// For the log-determinant, and for the gradients of the parameters.
std::array<bool, 2> sums_twice(const Shape<3>& shape, const Shape<3>& strides) {
  using Space = SpaceOf<Counted>;
  const auto channels = unread<1>({shape[1]});
  const ActNormInputs<Space> inputs{View<float, 3, Space>(channels.data(), shape, strides),
                                    channels, channels};
  return {act_norm_workspace_bytes(Counted{}, inputs, unread_outputs(shape)) > 0,
          act_norm_backward_workspace_bytes(Counted{}, inputs, {}, {{}, channels}) > 0};
}

const LayerBinding binding([](nb::module_& module) {
  module.def("act_norm", forward);
  module.def("act_norm_backward", backward);
  module.def("act_norm_sums_twice", sums_twice);
});

}  // namespace
}  // namespace fasttts::python
