#include <fasttts/layers/kl.hpp>

#include "native/layers.hpp"

namespace fasttts::python {
namespace {

template <class Where>
KlInputs<SpaceOf<Where>> inputs_of(const Call<Where>& call, TensorRef z_p, TensorRef logs_q,
                                   TensorRef m_p, TensorRef logs_p, TensorRef mask) {
  return {reals<3>(call, "z_p", z_p), reals<3>(call, "logs_q", logs_q), reals<3>(call, "m_p", m_p),
          reals<3>(call, "logs_p", logs_p), reals<3>(call, "mask", mask)};
}

void forward(const Context& context, const Tensor& z_p, const Tensor& logs_q, const Tensor& m_p,
             const Tensor& logs_p, const OptionalTensor& mask, const Tensor& loss,
             const Tensor& frames) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = inputs_of(call, z_p, logs_q, m_p, logs_p, mask);
    const auto out = view<float, 1>(call, "loss", loss);
    const auto count = view<float, 1>(call, "frames", frames);
    call.run(kl_loss_workspace_bytes(call.where, inputs.z_p.shape()),
             [&](auto workspace) { kl_loss(call.where, inputs, out, count, workspace); });
  });
}

void backward(const Context& context, const Tensor& z_p, const Tensor& m_p, const Tensor& logs_p,
              const OptionalTensor& mask, const Tensor& frames, const Tensor& grad_loss,
              const OptionalTensor& grad_z_p, const OptionalTensor& grad_logs_q,
              const OptionalTensor& grad_m_p, const OptionalTensor& grad_logs_p) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = inputs_of(call, z_p, OptionalTensor(), m_p, logs_p, mask);
    const auto count = view<float, 1>(call, "frames", frames);
    const auto upstream = view<float, 1>(call, "gradient", grad_loss);
    const KlGradients<SpaceOf<decltype(call.where)>> gradients{
        real_output<3>(call, "grad_z_p", grad_z_p),
        real_output<3>(call, "grad_logs_q", grad_logs_q),
        real_output<3>(call, "grad_m_p", grad_m_p),
        real_output<3>(call, "grad_logs_p", grad_logs_p)};
    call.run(0, [&](auto /*workspace*/) {
      kl_loss_backward(call.where, inputs, count, upstream, gradients);
    });
  });
}

const LayerBinding binding([](nb::module_& module) {
  module.def("kl_loss", forward);
  module.def("kl_loss_backward", backward);
});

}  // namespace
}  // namespace fasttts::python
