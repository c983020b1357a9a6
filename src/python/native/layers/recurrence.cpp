#include "fasttts/attention/detail/recurrence.hpp"

#include "native/layers.hpp"

namespace fasttts::python {
namespace {

/// The weight, the mask, and whether the cell is a GRU and the mask is zoneout's.
using CellArguments = std::tuple<Tensor, OptionalTensor, bool, bool>;

/// to_query, keys, memory, v, filters, projection, lengths, and whether to normalize by a sigmoid.
using AttentionArguments =
    std::optional<std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, OptionalTensor, bool>>;

/// The members of `RecurrenceTrace`, `RecurrenceUpstream` and `RecurrenceGradients`.
template <std::size_t count>
using Tensors = std::array<OptionalTensor, count>;

template <class Where>
auto layer_of(const Call<Where>& call, const CellArguments& cell,
              const AttentionArguments& attention) {
  const auto& [weight, mask, is_gru, is_zoneout] = cell;
  detail::Recurrence<SpaceOf<Where>> layer{reals<2>(call, "weight", weight),
                                           reals<3>(call, "mask", mask), is_gru, is_zoneout};
  if (!attention) return layer;
  const auto& [to_query, keys, memory, v, filters, projection, lengths, sigmoid] = *attention;
  layer.to_query = reals<2>(call, "to_query", to_query);
  layer.attention = {/*query=*/{},
                     reals<3>(call, "keys", keys),
                     reals<3>(call, "memory", memory),
                     call.lengths("lengths", lengths),
                     reals<1>(call, "v", v),
                     /*history=*/{},
                     reals<3>(call, "filters", filters),
                     reals<2>(call, "projection", projection)};
  layer.options = {sigmoid ? Normalize::sigmoid : Normalize::softmax};
  return layer;
}

template <class Where>
detail::RecurrenceTrace<SpaceOf<Where>> trace_of(const Call<Where>& call, const Tensors<8>& all) {
  return {real_output<3>(call, "states", all[0]),  real_output<3>(call, "gates", all[1]),
          view<float, 3>(call, "cells", all[2]),   view<float, 3>(call, "alignments", all[3]),
          view<float, 3>(call, "queries", all[4]), view<float, 4>(call, "histories", all[5]),
          view<float, 2>(call, "saved", all[6]),   view<Status, 1>(call, "status", all[7])};
}

void forward(const Context& context, const CellArguments& cell, const AttentionArguments& attention,
             const Tensor& inputs, const Tensors<8>& traced) {
  dispatch(context, [&](const auto& call) {
    const auto layer = layer_of(call, cell, attention);
    const auto trace = trace_of(call, traced);
    const auto given = reals<3>(call, "inputs", inputs);
    call.run(detail::recurrence_workspace_bytes(call.where, layer, trace), [&](auto workspace) {
      detail::recurrence(call.where, layer, given, trace, workspace);
    });
  });
}

void backward(const Context& context, const CellArguments& cell,
              const AttentionArguments& attention, const Tensors<8>& traced,
              const Tensors<3>& given, const Tensors<7>& found) {
  dispatch(context, [&](const auto& call) {
    using Space = SpaceOf<decltype(call.where)>;
    const auto layer = layer_of(call, cell, attention);
    const auto trace = trace_of(call, traced);
    const detail::RecurrenceUpstream<Space> upstream{reals<3>(call, "grad_states", given[0]),
                                                     reals<3>(call, "grad_cells", given[1]),
                                                     reals<3>(call, "grad_alignments", given[2])};
    const detail::RecurrenceGradients<Space> out{real_output<3>(call, "grad_gates", found[0]),
                                                 real_output<3>(call, "grad_queries", found[1]),
                                                 view<float, 3>(call, "grad_contexts", found[2]),
                                                 view<float, 3>(call, "grad_keys", found[3]),
                                                 view<float, 1>(call, "grad_v", found[4]),
                                                 view<float, 3>(call, "grad_filters", found[5]),
                                                 view<float, 2>(call, "grad_projection", found[6])};
    call.run(detail::recurrence_backward_workspace_bytes(call.where, layer, trace),
             [&](auto workspace) {
               detail::recurrence_backward(call.where, layer, trace, upstream, out, workspace);
             });
  });
}

const LayerBinding binding([](nb::module_& module) {
  module.def("recurrence", forward);
  module.def("recurrence_backward", backward);
});

}  // namespace
}  // namespace fasttts::python
