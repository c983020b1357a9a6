#include <fasttts/layers/weight_norm.hpp>

#include "native/lists.hpp"

namespace fasttts::python {
namespace {

void forward(const Context& context, const TensorList& v, const TensorList& g,
             const TensorList& weights) {
  dispatch(context, [&](const auto& call) {
    const auto gains = real_list<1>(call, "g", g);
    std::vector<WeightNormTensors<SpaceOf<decltype(call.where)>>> tensors(v.size());
    for (std::size_t i = 0; i < v.size(); ++i)
      tensors[i] = {input_rows(call, "v", v, i), gains.at(i),
                    output_rows(call, "weights", weights, i)};
    call.run(0, [&](auto /*workspace*/) { weight_norm(call.where, tensors); });
  });
}

void backward(const Context& context, const TensorList& upstream, const TensorList& v,
              const TensorList& g, const TensorList& grad_v, const TensorList& grad_g) {
  dispatch(context, [&](const auto& call) {
    const auto gains = real_list<1>(call, "g", g);
    const auto grad_gains = real_output_list<1>(call, "grad_g", grad_g);
    std::vector<WeightNormBackwardTensors<SpaceOf<decltype(call.where)>>> tensors(v.size());
    for (std::size_t i = 0; i < v.size(); ++i)
      tensors[i] = {input_rows(call, "v", v, i), gains.at(i),
                    input_rows(call, "gradient", upstream, i),
                    output_rows(call, "grad_v", grad_v, i), grad_gains.at(i)};
    call.run(0, [&](auto /*workspace*/) { weight_norm_backward(call.where, tensors); });
  });
}

/// For `diagnose`.
int launches(int count, bool is_backward) {
  return detail::ceil_div(
      count, is_backward ? detail::weight_gradients_per_launch : detail::weights_per_launch);
}

const LayerBinding binding([](nb::module_& module) {
  module.def("weight_norm", forward);
  module.def("weight_norm_backward", backward);
  module.def("weight_norm_launches", launches);
});

}  // namespace
}  // namespace fasttts::python
