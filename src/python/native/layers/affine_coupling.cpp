#include <fasttts/layers/affine_coupling.hpp>

#include "native/layers/flow.hpp"

namespace fasttts::python {
namespace {

/// The members of `AffineCouplingOptions`, in order.
using Options = std::array<bool, 4>;

AffineCouplingOptions options_of(const Options& given) {
  return {given[0], given[1], given[2], given[3]};
}

void forward(const Context& context, const CouplingTensors& tensors, const Options& given,
             const Tensor& y, const Tensor& log_det) {
  const AffineCouplingOptions options = options_of(given);
  dispatch(context, [&](const auto& call) {
    const auto inputs = coupling_inputs(call, tensors);
    const auto out = flow_outputs(call, y, log_det);
    call.run(affine_coupling_workspace_bytes(call.where, inputs, options, out),
             [&](auto workspace) { affine_coupling(call.where, inputs, options, out, workspace); });
  });
}

void backward(const Context& context, const CouplingTensors& tensors, const Options& given,
              const OptionalTensor& grad_y, const OptionalTensor& grad_log_det,
              const CouplingGradientTensors& found) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = coupling_inputs(call, tensors);
    const auto upstream = flow_upstream(call, grad_y, grad_log_det);
    const auto gradients = coupling_gradients(call, found);
    call.run(0, [&](auto /*workspace*/) {
      affine_coupling_backward(call.where, inputs, options_of(given), upstream, gradients);
    });
  });
}

bool sums_twice(const Shape<3>& shape, bool mean_only) {
  const auto parameters = unread<3>({shape[0], shape[1] * (mean_only ? 1 : 2), shape[2]});
  return affine_coupling_workspace_bytes(Counted{}, {unread<3>(shape), parameters}, {mean_only},
                                         unread_outputs(shape)) > 0;
}

const LayerBinding binding([](nb::module_& module) {
  module.def("affine_coupling", forward);
  module.def("affine_coupling_backward", backward);
  module.def("affine_coupling_sums_twice", sums_twice);
});

}  // namespace
}  // namespace fasttts::python
