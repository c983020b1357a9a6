// The definitions for <fasttts/attention/relative.hpp>.
#pragma once

#include <cstdint>

#include "fasttts/attention/detail/problem.hpp"
#include "fasttts/attention/relative.hpp"

namespace fasttts {

template <class T, class Space>
View<T, 4, Space> split_heads(const View<T, 3, Space>& view, std::int64_t heads) {
  detail::Check("split_heads")
      .that(heads > 0 && view.extent(1) % heads == 0, "heads is ", heads, ", but must divide the ",
            view.extent(1), " channels");
  const std::int64_t size = view.extent(1) / heads;
  return {view.data(),
          {view.extent(0), heads, view.extent(2), size},
          {view.stride(0), size * view.stride(1), view.stride(2), view.stride(1)}};
}

inline std::int64_t attention_saved_size(const Shape<4>& shape) {
  detail::check_attention_shape(detail::Check("attention_saved_size"), shape);
  return shape[0] * shape[1] * shape[2] * detail::saved_per_token(static_cast<int>(shape[3]));
}

template <class Where>
std::int64_t relative_attention_workspace_bytes(Where where,
                                                const AttentionInputs<SpaceOf<Where>>& inputs) {
  const auto problem = checked(detail::Check("relative_attention_workspace_bytes"), inputs, {});
  return problem.is_empty() ? 0 : detail::attention_bytes(where, problem);
}

template <class Where>
void relative_attention(Where where, const AttentionInputs<SpaceOf<Where>>& inputs,
                        const AttentionOutputs<SpaceOf<Where>>& out,
                        Workspace<SpaceOf<Where>> workspace, const AttentionOptions& options) {
  const detail::Check check("relative_attention");
  const auto problem = checked(check, inputs, options);
  check.output("output", out.output, inputs.queries.shape());
  if (out.saved.data() != nullptr)
    check_saved(check, out.saved, attention_saved_size(inputs.queries.shape()));
  check.optional_output("status", out.status, {problem.batch});
  if (problem.is_empty()) return;
  check.workspace(workspace, detail::attention_bytes(where, problem));
  detail::attend(where, problem, out, workspace.data());
}

template <class Where>
std::int64_t relative_attention_backward_workspace_bytes(
    Where where, const AttentionInputs<SpaceOf<Where>>& inputs) {
  const detail::Check check("relative_attention_backward_workspace_bytes");
  return detail::attention_backward_bytes(where, checked(check, inputs, {}));
}

template <class Where>
void relative_attention_backward(Where where, const AttentionInputs<SpaceOf<Where>>& inputs,
                                 View<const float, 1, SpaceOf<Where>> saved,
                                 RealInput<4, SpaceOf<Where>> gradient,
                                 const AttentionGradients<SpaceOf<Where>>& out,
                                 Workspace<SpaceOf<Where>> workspace,
                                 const AttentionOptions& options) {
  const detail::Check check("relative_attention_backward");
  const auto problem = checked(check, inputs, options);
  const Shape<4>& shape = inputs.queries.shape();
  check_saved(check, saved, attention_saved_size(shape));
  check.input("gradient", gradient, shape);
  check.optional_output("the gradient of queries", out.queries, shape);
  check.optional_output("the gradient of keys", out.keys, shape);
  check.optional_output("the gradient of values", out.values, shape);
  check.optional_output("the gradient of rel_keys", out.rel_keys, inputs.rel_keys.shape());
  check.optional_output("the gradient of rel_values", out.rel_values, inputs.rel_values.shape());
  check.workspace(workspace, detail::attention_backward_bytes(where, problem));
  detail::attend_backward(where, problem, saved.data(), gradient, out, workspace.data());
}

}  // namespace fasttts
