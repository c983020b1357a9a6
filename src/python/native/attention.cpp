#include <fasttts/attention.hpp>

#include "native/call.hpp"

namespace fasttts::python {
namespace {

/// These hold the members of `AttentionInputs`, `AttentionOptions` and `AttentionGradients`, in
/// order.
using InputTensors = std::tuple<Tensor, Tensor, Tensor, OptionalTensor, OptionalTensor,
                                OptionalTensor, OptionalTensor>;
using Options = std::tuple<double, bool, std::optional<std::int64_t>, bool, bool>;
using GradientTensors =
    std::tuple<OptionalTensor, OptionalTensor, OptionalTensor, OptionalTensor, OptionalTensor>;

template <class Where>
AttentionInputs<SpaceOf<Where>> inputs_of(const Call<Where>& call, const InputTensors& tensors) {
  const auto& [queries, keys, values, lengths, rel_keys, rel_values, seed] = tensors;
  return {reals<4>(call, "queries", queries),     reals<4>(call, "keys", keys),
          reals<4>(call, "values", values),       call.lengths("lengths", lengths),
          reals<3>(call, "rel_keys", rel_keys),   reals<3>(call, "rel_values", rel_values),
          integers<1>(call, "dropout_seed", seed)};
}

AttentionOptions options_of(const Options& options) {
  return std::apply([](auto... members) { return AttentionOptions{members...}; }, options);
}

void forward(const Context& context, const InputTensors& tensors, const Options& options,
             const Tensor& output, const OptionalTensor& saved, const Tensor& status) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = inputs_of(call, tensors);
    const AttentionOutputs<SpaceOf<decltype(call.where)>> out{
        real_output<4>(call, "output", output), view<float, 1>(call, "saved", saved),
        view<Status, 1>(call, "status", status)};
    call.run(relative_attention_workspace_bytes(call.where, inputs), [&](auto workspace) {
      relative_attention(call.where, inputs, out, workspace, options_of(options));
    });
  });
}

void backward(const Context& context, const InputTensors& tensors, const Options& options,
              const Tensor& saved, const Tensor& gradient, const GradientTensors& found) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = inputs_of(call, tensors);
    const auto grad_output = reals<4>(call, "gradient", gradient);
    const auto& [queries, keys, values, rel_keys, rel_values] = found;
    const AttentionGradients<SpaceOf<decltype(call.where)>> out{
        real_output<4>(call, "grad_queries", queries), real_output<4>(call, "grad_keys", keys),
        real_output<4>(call, "grad_values", values),
        real_output<3>(call, "grad_rel_keys", rel_keys),
        real_output<3>(call, "grad_rel_values", rel_values)};
    call.run(relative_attention_backward_workspace_bytes(call.where, inputs), [&](auto workspace) {
      relative_attention_backward(call.where, inputs, view<float, 1>(call, "saved", saved),
                                  grad_output, out, workspace, options_of(options));
    });
  });
}

/// These hold the members of `XlAttentionInputs` and `XlAttentionGradients`, in order.
using XlInputTensors = std::tuple<Tensor, Tensor, Tensor, Tensor, OptionalTensor, OptionalTensor,
                                  OptionalTensor, OptionalTensor, OptionalTensor>;
using XlGradientTensors = std::tuple<OptionalTensor, OptionalTensor, OptionalTensor, OptionalTensor,
                                     OptionalTensor, OptionalTensor>;

template <class Where>
XlAttentionInputs<SpaceOf<Where>> inputs_of(const Call<Where>& call,
                                            const XlInputTensors& tensors) {
  const auto& [queries, keys, values, positions, content_bias, position_bias, lengths, key_mask,
               seed] = tensors;
  return {reals<4>(call, "queries", queries),
          reals<4>(call, "keys", keys),
          reals<4>(call, "values", values),
          reals<3>(call, "positions", positions),
          reals<2>(call, "content_bias", content_bias),
          reals<2>(call, "position_bias", position_bias),
          call.lengths("lengths", lengths),
          reals<2>(call, "key_mask", key_mask),
          integers<1>(call, "dropout_seed", seed)};
}

void xl_forward(const Context& context, const XlInputTensors& tensors, double dropout,
                bool allow_tf32, const Tensor& output, const OptionalTensor& saved,
                const Tensor& status) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = inputs_of(call, tensors);
    const AttentionOutputs<SpaceOf<decltype(call.where)>> out{
        real_output<4>(call, "output", output), view<float, 1>(call, "saved", saved),
        view<Status, 1>(call, "status", status)};
    call.run(xl_attention_workspace_bytes(call.where, inputs), [&](auto workspace) {
      xl_attention(call.where, inputs, out, workspace, {dropout, allow_tf32});
    });
  });
}

void xl_backward(const Context& context, const XlInputTensors& tensors, double dropout,
                 bool allow_tf32, const Tensor& saved, const Tensor& gradient,
                 const XlGradientTensors& found) {
  dispatch(context, [&](const auto& call) {
    const auto inputs = inputs_of(call, tensors);
    const auto grad_output = reals<4>(call, "gradient", gradient);
    const auto& [queries, keys, values, positions, content_bias, position_bias] = found;
    const XlAttentionGradients<SpaceOf<decltype(call.where)>> out{
        real_output<4>(call, "grad_queries", queries),
        real_output<4>(call, "grad_keys", keys),
        real_output<4>(call, "grad_values", values),
        real_output<3>(call, "grad_positions", positions),
        real_output<2>(call, "grad_content_bias", content_bias),
        real_output<2>(call, "grad_position_bias", position_bias)};
    call.run(xl_attention_backward_workspace_bytes(call.where, inputs), [&](auto workspace) {
      xl_attention_backward(call.where, inputs, view<float, 1>(call, "saved", saved), grad_output,
                            out, workspace, {dropout, allow_tf32});
    });
  });
}

}  // namespace

void bind_attention(nb::module_& module) {
  module.attr("max_window") = detail::max_window;
  module.def("attention_saved_per_token", detail::saved_per_token);
  module.attr("max_head_size") = detail::max_head_size;
  module.def("attention_fills_tile", detail::fills_tile);
  module.def("relative_attention", forward);
  module.def("relative_attention_backward", backward);
  module.attr("max_xl_tokens") = detail::max_xl_tokens;
  module.def("xl_attention", xl_forward);
  module.def("xl_attention_backward", xl_backward);
}

}  // namespace fasttts::python
