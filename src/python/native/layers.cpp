#include "native/layers.hpp"

#include <fasttts/layers/detail/dropout.hpp>

namespace fasttts::python {
namespace {

void dropout_factors(const Context& context, const Tensor& seed, double rate, int number,
                     const Tensor& out) {
  dispatch(context, [&](const auto& call) {
    const auto key = integers<1>(call, "seed", seed);
    const auto factors = real_output<3>(call, "out", out);
    call.run(0, [&](auto /*workspace*/) {
      detail::dropout_factors(call.where, key, rate, number, factors);
    });
  });
}

}  // namespace

void bind_layers(nb::module_& module) {
  module.def("dropout_factors", dropout_factors);
  for (const auto* layer = LayerBinding::first; layer != nullptr; layer = layer->next_)
    layer->bind_(module);
}

}  // namespace fasttts::python
