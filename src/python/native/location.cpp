#include <nanobind/stl/array.h>

#include <fasttts/attention.hpp>

#include "native/call.hpp"

namespace fasttts::python {
namespace {

/// The query, the history, the lengths, and the five that steps share.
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

void attend(const Context& context, const InputTensors& tensors, bool sigmoid,
            const Tensor& blended, const Tensor& weights, const Tensor& saved,
            const Tensor& status) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = inputs_of(call, tensors);
    const LocationOutputs<SpaceOf<decltype(call.where)>> out{
        real_output<2>(call, "context", blended), view<float, 2>(call, "weights", weights),
        view<float, 1>(call, "saved", saved), view<Status, 1>(call, "status", status)};
    call.run(location_attention_workspace_bytes(call.where, inputs), [&](auto workspace) {
      location_attention(call.where, inputs, out, workspace,
                         {sigmoid ? Normalize::sigmoid : Normalize::softmax});
    });
  });
}

/// Cuts the next dense array from `sums`, if it is wanted.
template <int Rank, class Space>
RealOutput<Rank, Space> cut(View<float, 1, Space>& sums, bool wanted,
                            const RealInput<Rank, Space>& like) {
  if (!wanted) return {};
  const View<float, Rank, Space> array(sums.data(), like.shape());
  detail::Check("python").that(sums.is_contiguous() && array.size() <= sums.size(),
                               "sums is too small");
  sums = sums.sliced(0, array.size(), sums.size());
  return array;
}

/// `sums` has the `wanted` gradients of the shared five, end to end.
void differentiate(const Context& context, const InputTensors& tensors,
                   const UpstreamTensors& upstream_tensors, const Tensor& of_query,
                   const OptionalTensor& of_history, const Tensor& sums,
                   const std::array<bool, 5>& wanted, bool accumulate) {
  dispatch(context, [&](const auto& call) {
    using Space = SpaceOf<decltype(call.where)>;
    const auto inputs = inputs_of(call, tensors);
    const auto& [weights, saved, of_context, of_weights] = upstream_tensors;
    const LocationUpstream<Space> upstream{
        view<float, 2>(call, "weights", weights), view<float, 1>(call, "saved", saved),
        reals<2>(call, "of_context", of_context), reals<2>(call, "of_weights", of_weights)};
    View<float, 1, Space> rest = view<float, 1>(call, "sums", sums);
    const LocationGradients<Space> out{real_output<2>(call, "of_query", of_query),
                                       real_output<3>(call, "of_history", of_history),
                                       cut(rest, wanted[0], inputs.keys),
                                       cut(rest, wanted[1], inputs.memory),
                                       cut(rest, wanted[2], inputs.v),
                                       cut(rest, wanted[3], inputs.filters),
                                       cut(rest, wanted[4], inputs.projection),
                                       accumulate};
    call.run(location_attention_backward_workspace_bytes(call.where, inputs), [&](auto workspace) {
      location_attention_backward(call.where, inputs, upstream, out, workspace);
    });
  });
}

}  // namespace

void bind_location(nb::module_& module) {
  module.def("filters_fit", detail::filters_fit);
  module.def("location_attention", attend);
  module.def("location_attention_backward", differentiate);
}

}  // namespace fasttts::python
