#include <fasttts/layers/invertible_conv.hpp>

#include "native/layers/flow.hpp"

namespace fasttts::python {
namespace {

/// The members of `InvertibleConvInputs`, in order.
using Inputs = std::tuple<Tensor, Tensor, OptionalTensor>;

template <class Where>
InvertibleConvInputs<SpaceOf<Where>> inputs_of(const Call<Where>& call, const Inputs& given) {
  const auto& [x, weight, mask] = given;
  return {reals<3>(call, "x", x), reals<2>(call, "weight", weight), reals<3>(call, "mask", mask)};
}

void forward(const Context& context, const Inputs& given, const Tensor& y, const Tensor& log_det) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = inputs_of(call, given);
    const auto out = flow_outputs(call, y, log_det);
    call.run(invertible_conv_workspace_bytes(call.where, inputs, out),
             [&](auto workspace) { invertible_conv(call.where, inputs, out, workspace); });
  });
}

void backward(const Context& context, const Inputs& given, const OptionalTensor& grad_y,
              const OptionalTensor& grad_log_det, const OptionalTensor& grad_x,
              const OptionalTensor& grad_weight) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = inputs_of(call, given);
    const auto upstream = flow_upstream(call, grad_y, grad_log_det);
    const InvertibleConvGradients<SpaceOf<decltype(call.where)>> gradients{
        real_output<3>(call, "grad_x", grad_x), real_output<2>(call, "grad_weight", grad_weight)};
    call.run(invertible_conv_backward_workspace_bytes(call.where, inputs, upstream, gradients),
             [&](auto workspace) {
               invertible_conv_backward(call.where, inputs, upstream, gradients, workspace);
             });
  });
}

bool sums_twice(const Shape<3>& shape, std::int64_t order) {
  return invertible_conv_workspace_bytes(Counted{}, {unread<3>(shape), unread<2>({order, order})},
                                         unread_outputs(shape)) > 0;
}

const LayerBinding binding([](nb::module_& module) {
  module.attr("max_invertible_conv_group") = max_invertible_conv_group;
  module.def("invertible_conv", forward);
  module.def("invertible_conv_backward", backward);
  module.def("invertible_conv_sums_twice", sums_twice);
});

}  // namespace
}  // namespace fasttts::python
