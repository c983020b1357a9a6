#include <fasttts/layers/spline.hpp>

#include "native/layers/flow.hpp"

namespace fasttts::python {
namespace {

/// The members of `SplineOptions`, in order.
using Options = std::tuple<int, float, float, float, float, float, bool, bool>;

SplineOptions options_of(const Options& given) {
  return std::apply([](auto... members) { return SplineOptions{members...}; }, given);
}

void forward(const Context& context, const CouplingTensors& tensors, const Options& given,
             const Tensor& y, const Tensor& log_det) {
  const SplineOptions options = options_of(given);
  dispatch(context, [&](const auto& call) {
    const auto inputs = coupling_inputs(call, tensors);
    const auto out = flow_outputs(call, y, log_det);
    call.run(rational_quadratic_spline_workspace_bytes(call.where, inputs, options, out),
             [&](auto workspace) {
               rational_quadratic_spline(call.where, inputs, options, out, workspace);
             });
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
      rational_quadratic_spline_backward(call.where, inputs, options_of(given), upstream,
                                         gradients);
    });
  });
}

bool sums_twice(const Shape<3>& shape, int bins) {
  const auto logits = unread<3>({shape[0], shape[1] * (3 * bins - 1), shape[2]});
  return rational_quadratic_spline_workspace_bytes(Counted{}, {unread<3>(shape), logits}, {bins},
                                                   unread_outputs(shape)) > 0;
}

const LayerBinding binding([](nb::module_& module) {
  module.attr("max_spline_bins") = max_spline_bins;
  module.def("rational_quadratic_spline", forward);
  module.def("rational_quadratic_spline_backward", backward);
  module.def("rational_quadratic_spline_sums_twice", sums_twice);
});

}  // namespace
}  // namespace fasttts::python
