// The definitions for <fasttts/attention/xl.hpp>, and what its back ends share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "fasttts/attention/detail/problem.hpp"
#include "fasttts/attention/xl.hpp"

namespace fasttts {
namespace detail {

/// A cell of a T x T array then has an index that fits an int.
inline constexpr int max_xl_tokens = 1 << 15;

constexpr std::int64_t position_rows(std::int64_t tokens) {
  return std::max<std::int64_t>(2 * tokens - 1, 0);
}

/// Plain attention, with what Transformer-XL adds to it.
///
/// Both back ends copy the positions to a table of 2 * `padded_tokens` rows, with zeros at each
/// end. The rows that a tile of cells needs then exist, and start at a multiple of the tile's size.
template <class Space>
struct XlProblem : AttentionProblem<Space> {
  RealInput<3, Space> positions;
  RealInput<2, Space> content_bias;
  RealInput<2, Space> position_bias;
  RealInput<2, Space> key_mask;

  constexpr int padded_tokens() const { return round_up(this->tokens, 64); }

  /// The table's rows of zeros before the positions.
  constexpr int margin() const { return padded_tokens() - this->tokens; }
  constexpr int table_row(int query, int key) const { return padded_tokens() - 1 + key - query; }
};

template <class Space>
XlProblem<Space> checked(const Check& check, const XlAttentionInputs<Space>& inputs,
                         const XlAttentionOptions& options) {
  const auto [batch, heads, tokens, channels] = inputs.queries.shape();
  check.range("the number of tokens", tokens, 0, max_xl_tokens);
  const AttentionInputs<Space> plain{
      inputs.queries, inputs.keys, inputs.values, inputs.lengths, {}, {}, inputs.dropout_seed};
  AttentionOptions plain_options{options.dropout};
  plain_options.allow_tf32 = options.allow_tf32;
  const auto problem = checked(check, plain, plain_options);
  check.input("positions", inputs.positions, {heads, position_rows(tokens), channels});
  const auto optional = [&](const char* name, const RealInput<2, Space>& view, Shape<2> shape) {
    if (view.data() != nullptr || view.shape() != Shape<2>{}) check.input(name, view, shape);
  };
  optional("content_bias", inputs.content_bias, {heads, channels});
  optional("position_bias", inputs.position_bias, {heads, channels});
  optional("key_mask", inputs.key_mask, {batch, tokens});
  return {problem, inputs.positions, inputs.content_bias, inputs.position_bias, inputs.key_mask};
}

std::int64_t xl_bytes(Cpu where, const XlProblem<Host>& problem);
std::int64_t xl_bytes(Cuda where, const XlProblem<Device>& problem);
std::int64_t xl_backward_bytes(Cpu where, const XlProblem<Host>& problem);
std::int64_t xl_backward_bytes(Cuda where, const XlProblem<Device>& problem);

void xl_forward(Cpu where, const XlProblem<Host>& problem, const AttentionOutputs<Host>& out,
                std::byte* workspace);
void xl_forward(Cuda where, const XlProblem<Device>& problem, const AttentionOutputs<Device>& out,
                std::byte* workspace);

void xl_backward(Cpu where, const XlProblem<Host>& problem, const float* saved,
                 const RealInput<4, Host>& gradient, const XlAttentionGradients<Host>& out,
                 std::byte* workspace);
void xl_backward(Cuda where, const XlProblem<Device>& problem, const float* saved,
                 const RealInput<4, Device>& gradient, const XlAttentionGradients<Device>& out,
                 std::byte* workspace);

}  // namespace detail

template <class Where>
std::int64_t xl_attention_workspace_bytes(Where where,
                                          const XlAttentionInputs<SpaceOf<Where>>& inputs) {
  const auto problem = checked(detail::Check("xl_attention_workspace_bytes"), inputs, {});
  return problem.is_empty() ? 0 : detail::xl_bytes(where, problem);
}

template <class Where>
void xl_attention(Where where, const XlAttentionInputs<SpaceOf<Where>>& inputs,
                  const AttentionOutputs<SpaceOf<Where>>& out, Workspace<SpaceOf<Where>> workspace,
                  const XlAttentionOptions& options) {
  const detail::Check check("xl_attention");
  const auto problem = checked(check, inputs, options);
  check.output("output", out.output, inputs.queries.shape());
  if (out.saved.data() != nullptr)
    check_saved(check, out.saved, attention_saved_size(inputs.queries.shape()));
  check.optional_output("status", out.status, {problem.batch});
  if (problem.is_empty()) return;
  check.workspace(workspace, detail::xl_bytes(where, problem));
  detail::xl_forward(where, problem, out, workspace.data());
}

template <class Where>
std::int64_t xl_attention_backward_workspace_bytes(
    Where where, const XlAttentionInputs<SpaceOf<Where>>& inputs) {
  const detail::Check check("xl_attention_backward_workspace_bytes");
  return detail::xl_backward_bytes(where, checked(check, inputs, {}));
}

template <class Where>
void xl_attention_backward(Where where, const XlAttentionInputs<SpaceOf<Where>>& inputs,
                           View<const float, 1, SpaceOf<Where>> saved,
                           RealInput<4, SpaceOf<Where>> gradient,
                           const XlAttentionGradients<SpaceOf<Where>>& out,
                           Workspace<SpaceOf<Where>> workspace, const XlAttentionOptions& options) {
  const detail::Check check("xl_attention_backward");
  const auto problem = checked(check, inputs, options);
  const Shape<4>& shape = inputs.queries.shape();
  check_saved(check, saved, attention_saved_size(shape));
  check.input("gradient", gradient, shape);
  check.optional_output("the gradient of queries", out.queries, shape);
  check.optional_output("the gradient of keys", out.keys, shape);
  check.optional_output("the gradient of values", out.values, shape);
  check.optional_output("the gradient of positions", out.positions, inputs.positions.shape());
  check.optional_output("the gradient of content_bias", out.content_bias,
                        inputs.content_bias.shape());
  check.optional_output("the gradient of position_bias", out.position_bias,
                        inputs.position_bias.shape());
  check.workspace(workspace, detail::xl_backward_bytes(where, problem));
  detail::xl_backward(where, problem, saved.data(), gradient, out, workspace.data());
}

}  // namespace fasttts
