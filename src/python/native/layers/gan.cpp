#include <fasttts/layers/gan.hpp>

#include "native/lists.hpp"

namespace fasttts::python {
namespace {

template <class Where>
auto maps_of(const Call<Where>& call, const TensorList& real, const TensorList& generated,
             const TensorList& grad_real = {}, const TensorList& grad_generated = {}) {
  std::vector<FeatureMaps<SpaceOf<Where>>> maps(real.size());
  for (std::size_t i = 0; i < maps.size(); ++i)
    maps[i] = {input_rows(call, "real", real, i), input_rows(call, "generated", generated, i),
               output_rows(call, "grad_real", grad_real, i),
               output_rows(call, "grad_generated", grad_generated, i)};
  return maps;
}

void matching(const Context& context, const TensorList& real, const TensorList& generated,
              float weight, const Tensor& loss) {
  dispatch(context, [&](const auto& call) {
    const auto maps = maps_of(call, real, generated);
    const auto out = view<float, 1>(call, "loss", loss);
    call.run(feature_matching_loss_workspace_bytes(call.where, maps), [&](auto workspace) {
      feature_matching_loss(call.where, maps, weight, out, workspace);
    });
  });
}

void matching_backward(const Context& context, const TensorList& real, const TensorList& generated,
                       float weight, const Tensor& grad_loss, const TensorList& grad_real,
                       const TensorList& grad_generated) {
  dispatch(context, [&](const auto& call) {
    const auto maps = maps_of(call, real, generated, grad_real, grad_generated);
    const auto upstream = view<float, 1>(call, "gradient", grad_loss);
    call.run(0, [&](auto /*workspace*/) {
      feature_matching_loss_backward(call.where, maps, weight, upstream);
    });
  });
}

/// The first `ones` of the scores have a target of 1, and the others of 0.
template <class Where>
auto scores_of(const Call<Where>& call, const TensorList& scores, std::size_t ones,
               const TensorList& gradients = {}) {
  std::vector<DiscriminatorScores<SpaceOf<Where>>> list(scores.size());
  for (std::size_t i = 0; i < list.size(); ++i)
    list[i] = {input_rows(call, "scores", scores, i), i < ones ? 1.0F : 0.0F,
               output_rows(call, "gradients", gradients, i)};
  return list;
}

void squares(const Context& context, const TensorList& scores, std::size_t ones, const Tensor& loss,
             const Tensor& terms) {
  dispatch(context, [&](const auto& call) {
    const auto list = scores_of(call, scores, ones);
    const auto total = view<float, 1>(call, "loss", loss);
    const auto each = view<float, 1>(call, "terms", terms);
    call.run(least_squares_loss_workspace_bytes(call.where, list),
             [&](auto workspace) { least_squares_loss(call.where, list, total, each, workspace); });
  });
}

void squares_backward(const Context& context, const TensorList& scores, std::size_t ones,
                      const OptionalTensor& grad_loss, const OptionalTensor& grad_terms,
                      const TensorList& gradients) {
  dispatch(context, [&](const auto& call) {
    const auto list = scores_of(call, scores, ones, gradients);
    const auto total = view<float, 1>(call, "grad_loss", grad_loss);
    const auto each = view<float, 1>(call, "grad_terms", grad_terms);
    call.run(
        0, [&](auto /*workspace*/) { least_squares_loss_backward(call.where, list, total, each); });
  });
}

/// For `diagnose`.
int launches(int count, bool is_backward) {
  return is_backward ? detail::ceil_div(count, detail::mean_gradients_per_launch)
                     : 2 * detail::ceil_div(count, detail::means_per_launch);
}

const LayerBinding binding([](nb::module_& module) {
  module.def("feature_matching_loss", matching);
  module.def("feature_matching_loss_backward", matching_backward);
  module.def("least_squares_loss", squares);
  module.def("least_squares_loss_backward", squares_backward);
  module.def("gan_loss_launches", launches);
});

}  // namespace
}  // namespace fasttts::python
