#include <nanobind/stl/array.h>

#include <fasttts/attention.hpp>

#include "native/call.hpp"

namespace fasttts::python {
namespace {

/// The query, history and lengths come first. The five tensors that all steps share follow: keys,
/// memory, v, filters and projection.
using InputTensors = std::tuple<Tensor, OptionalTensor, OptionalTensor, Tensor, OptionalTensor,
                                Tensor, OptionalTensor, OptionalTensor>;

/// The members of `LocationUpstream`.
using UpstreamTensors = std::tuple<Tensor, Tensor, OptionalTensor, OptionalTensor>;

template <class Where>
LocationInputs<SpaceOf<Where>> inputs_of(const Call<Where>& call, const InputTensors& tensors) {
  const auto& [query, history, lengths, keys, memory, v, filters, projection] = tensors;
  return {reals<2>(call, "query", query),
          reals<3>(call, "keys", keys),
          reals<3>(call, "memory", memory),
          call.lengths("lengths", lengths),
          reals<1>(call, "v", v),
          reals<3>(call, "history", history),
          reals<3>(call, "filters", filters),
          reals<2>(call, "projection", projection)};
}

void forward(const Context& context, const InputTensors& tensors, bool sigmoid,
             const Tensor& context_vectors, const Tensor& weights, const Tensor& saved,
             const Tensor& status) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = inputs_of(call, tensors);
    const LocationOutputs<SpaceOf<decltype(call.where)>> out{
        real_output<2>(call, "context", context_vectors), view<float, 2>(call, "weights", weights),
        view<float, 1>(call, "saved", saved), view<Status, 1>(call, "status", status)};
    call.run(location_attention_workspace_bytes(call.where, inputs), [&](auto workspace) {
      location_attention(call.where, inputs, out, workspace,
                         {sigmoid ? Normalize::sigmoid : Normalize::softmax});
    });
  });
}

/// If the gradient is wanted, takes a dense array of the shape of `like` from the front of `sums`.
template <int Rank, class Space>
RealOutput<Rank, Space> take_array(View<float, 1, Space>& sums, bool wanted,
                                   const RealInput<Rank, Space>& like) {
  if (!wanted) return {};
  const View<float, Rank, Space> array(sums.data(), like.shape());
  detail::Check("python").that(sums.is_contiguous() && array.size() <= sums.size(),
                               "sums is too small");
  sums = sums.sliced(0, array.size(), sums.size());
  return array;
}

/// `sums` holds the gradients of those of the five shared tensors that are `wanted`, one after
/// another.
void backward(const Context& context, const InputTensors& tensors,
              const UpstreamTensors& upstream_tensors, const Tensor& grad_query,
              const OptionalTensor& grad_history, const Tensor& sums,
              const std::array<bool, 5>& wanted, bool accumulate) {
  dispatch(context, [&](const auto& call) {
    using Space = SpaceOf<decltype(call.where)>;
    const auto inputs = inputs_of(call, tensors);
    const auto& [weights, saved, grad_context, grad_weights] = upstream_tensors;
    const LocationUpstream<Space> upstream{
        view<float, 2>(call, "weights", weights), view<float, 1>(call, "saved", saved),
        reals<2>(call, "grad_context", grad_context), reals<2>(call, "grad_weights", grad_weights)};
    View<float, 1, Space> rest = view<float, 1>(call, "sums", sums);
    const LocationGradients<Space> out{real_output<2>(call, "grad_query", grad_query),
                                       real_output<3>(call, "grad_history", grad_history),
                                       take_array(rest, wanted[0], inputs.keys),
                                       take_array(rest, wanted[1], inputs.memory),
                                       take_array(rest, wanted[2], inputs.v),
                                       take_array(rest, wanted[3], inputs.filters),
                                       take_array(rest, wanted[4], inputs.projection),
                                       accumulate};
    call.run(location_attention_backward_workspace_bytes(call.where, inputs), [&](auto workspace) {
      location_attention_backward(call.where, inputs, upstream, out, workspace);
    });
  });
}

}  // namespace

void bind_location(nb::module_& module) {
  module.def("filters_fit", detail::filters_fit);
  module.def("location_attention", forward);
  module.def("location_attention_backward", backward);
}

}  // namespace fasttts::python
