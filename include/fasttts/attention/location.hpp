// One decoder step of the Tacotron family's attention. For each token j of an item:
//
//     features[j,c] = sum over h and k of filters[c,h,k] * history[h, j + k - K / 2]
//     e[j] = v . tanh(query + keys[j] + projection * features[j])
//     weights = normalize(e);    context = sum over j of weights[j] * memory[j]
//
// The history counts as zero outside the item. Padding may hold anything, and is written as zero,
// as is all of an item that is empty or whose length is out of range.
//
// Each function throws `Error` if shapes disagree, if the workspace is too small, or above these
// limits: T = 2^20, A and M = 2^16, C = 64, H = 8, and with C and K rounded up to multiples of 4,
// H * K = 256 and C * H * K = 4096.
#pragma once

#include <cstdint>

#include "fasttts/attention/location_problem.hpp"

namespace fasttts {

template <class Where>
std::int64_t location_attention_workspace_bytes(Where where,
                                                const LocationInputs<SpaceOf<Where>>& inputs) {
  const detail::Check check("location_attention_workspace_bytes");
  return detail::attention_bytes(where, checked(check, inputs, {}));
}

/// With `Cuda` it is at most two launches.
template <class Where>
void location_attention(Where where, const LocationInputs<SpaceOf<Where>>& inputs,
                        const LocationOutputs<SpaceOf<Where>>& out,
                        Workspace<SpaceOf<Where>> workspace, const LocationOptions& options = {}) {
  const detail::Check check("location_attention");
  const auto problem = checked(check, inputs, options);
  check.optional_output("context", out.context, {problem.batch, problem.memory_channels});
  check.output("weights", out.weights, {problem.batch, problem.tokens});
  check.optional_output("saved", out.saved, {problem.batch});
  check.optional_output("status", out.status, {problem.batch});
  check.workspace(workspace, detail::attention_bytes(where, problem));
  if (problem.batch > 0) detail::attend(where, problem, out, workspace.data());
}

template <class Where>
std::int64_t location_attention_backward_workspace_bytes(
    Where where, const LocationInputs<SpaceOf<Where>>& inputs) {
  const detail::Check check("location_attention_backward_workspace_bytes");
  return detail::attention_backward_bytes(where, checked(check, inputs, {}));
}

/// From the gradients of the context and the weights to those of the inputs, which must be the
/// forward call's. It finds the tanh again. With `Cuda` it is at most three launches.
template <class Where>
void location_attention_backward(Where where, const LocationInputs<SpaceOf<Where>>& inputs,
                                 const LocationUpstream<SpaceOf<Where>>& upstream,
                                 const LocationGradients<SpaceOf<Where>>& out,
                                 Workspace<SpaceOf<Where>> workspace) {
  const detail::Check check("location_attention_backward");
  const auto problem = checked(check, inputs, {});
  check.input("weights", upstream.weights, {problem.batch, problem.tokens});
  check.input("saved", upstream.saved, {problem.batch});
  if (detail::is_given(upstream.of_context))
    check.input("of_context", upstream.of_context, {problem.batch, problem.memory_channels});
  if (detail::is_given(upstream.of_weights))
    check.input("of_weights", upstream.of_weights, {problem.batch, problem.tokens});
  check.optional_output("the gradient of query", out.query, inputs.query.shape());
  check.optional_output("the gradient of history", out.history, inputs.history.shape());
  check.optional_output("the gradient of keys", out.keys, inputs.keys.shape());
  check.optional_output("the gradient of memory", out.memory, inputs.memory.shape());
  check.optional_output("the gradient of v", out.v, inputs.v.shape());
  check.optional_output("the gradient of filters", out.filters, inputs.filters.shape());
  check.optional_output("the gradient of projection", out.projection, inputs.projection.shape());
  check.workspace(workspace, detail::attention_backward_bytes(where, problem));
  detail::attend_backward(where, problem, upstream, out, workspace.data());
}

}  // namespace fasttts
