#include <fasttts/layers/wavenet.hpp>

#include "native/layers.hpp"

namespace fasttts::python {
namespace {

/// The outputs, and their gradients, are [x, skip], or in the last layer [skip].
template <class AnyTensor>
std::array<AnyTensor, 2> paths_of(const std::vector<AnyTensor>& views) {
  detail::Check("python").range<std::size_t>("the number of paths", views.size(), 1, 2);
  return {views.size() == 2 ? views[0] : AnyTensor(), views.back()};
}

void forward(const Context& context, const Tensor& update, const OptionalTensor& x,
             const OptionalTensor& skip, const OptionalTensor& bias, const OptionalTensor& mask,
             const TensorList& outputs) {
  dispatch(context, [&](const auto& call) {
    const ResidualInputs<SpaceOf<decltype(call.where)>> inputs{
        reals<3>(call, "update", update), reals<3>(call, "x", x), reals<3>(call, "skip", skip),
        reals<1>(call, "bias", bias), reals<3>(call, "mask", mask)};
    const auto out = paths_of(real_output_list<3>(call, "outputs", outputs));
    call.run(0, [&](auto /*workspace*/) {
      wavenet_residual(call.where, inputs, {out[0], out[1]});
    });
  });
}

void backward(const Context& context, const TensorList& upstream, const OptionalTensor& mask,
              const OptionalTensor& grad_update, const OptionalTensor& grad_x,
              const OptionalTensor& grad_skip, const OptionalTensor& grad_bias) {
  dispatch(context, [&](const auto& call) {
    using Space = SpaceOf<decltype(call.where)>;
    const auto given = paths_of(real_list<3>(call, "gradient", upstream));
    const ResidualBackwardInputs<Space> inputs{given[0], given[1], reals<3>(call, "mask", mask)};
    const ResidualGradients<Space> gradients{
        real_output<3>(call, "grad_update", grad_update), real_output<3>(call, "grad_x", grad_x),
        real_output<3>(call, "grad_skip", grad_skip), real_output<1>(call, "grad_bias", grad_bias)};
    call.run(wavenet_residual_backward_workspace_bytes(call.where, inputs, gradients),
             [&](auto workspace) {
               wavenet_residual_backward(call.where, inputs, gradients, workspace);
             });
  });
}

/// For `diagnose`: whether the bias's gradient takes a second launch, for a path of this layout.
bool sums_twice(const Shape<3>& shape, const Shape<3>& strides) {
  float unread = 0;
  const HostView<float, 3> gradient(&unread, shape, strides);
  const HostView<float, 1> bias(&unread, {shape[1]});
  return wavenet_residual_backward_workspace_bytes(Cpu{}, {{}, gradient}, {{}, {}, {}, bias}) > 0;
}

const LayerBinding binding([](nb::module_& module) {
  module.def("wavenet_residual", forward);
  module.def("wavenet_residual_backward", backward);
  module.def("wavenet_residual_sums_twice", sums_twice);
});

}  // namespace
}  // namespace fasttts::python
