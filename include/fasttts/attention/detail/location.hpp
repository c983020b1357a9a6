// The definitions for <fasttts/attention/location.hpp>, and what its CPU and CUDA paths share.
//
// A weight is its token's numerator divided by the sum of the numerators. For a softmax, level = e
// and the numerator is exp(level - the highest level). Since sigmoid(e) is exp(min(e, 0)) / (1 +
// exp(-|e|)), a sigmoid has level = min(e, 0), and the same numerator divided by 1 + exp(-|e|). The
// largest numerator is then at least a half, however low the energies are.
//
// The forward pass saves the sum of sigmoid(e), or 0 for a softmax. The derivative of ln(numerator)
// is then 1 - weight * saved for both.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "fasttts/attention/detail/lengths.hpp"
#include "fasttts/attention/location.hpp"
#include "fasttts/core/detail/check.hpp"

namespace fasttts {
namespace detail {

template <class Space>
struct LocationProblem : LocationInputs<Space> {
  std::int64_t batch;
  int tokens;
  int channels;         ///< A
  int memory_channels;  ///< M
  int features;         ///< C
  int histories;        ///< H
  int width;            ///< K
  bool sigmoid;
};

template <int Rank, class Space>
bool is_given(const RealInput<Rank, Space>& view) {
  return view.data() != nullptr || view.shape() != Shape<Rank>{};
}

inline constexpr int max_filters = 64;

/// The limits are what fits in 64 KB of a GPU's shared memory.
constexpr bool filters_fit(std::int64_t features, std::int64_t histories, std::int64_t width) {
  const std::int64_t taps = histories * round_up(width, 4);
  return features <= max_filters && taps <= 256 && round_up(features, 4) * taps <= 4096;
}

template <class Space>
void check_location_term(const Check& check, const LocationInputs<Space>& inputs) {
  const bool given = is_given(inputs.history);
  check.that(is_given(inputs.filters) == given && is_given(inputs.projection) == given,
             "give all of history, filters and projection, or none");
  if (!given) return;
  const auto [batch, tokens, channels] = inputs.keys.shape();
  const auto [features, histories, width] = inputs.filters.shape();
  check.range("the number of filters", features, 1, max_filters);
  check.range("the number of histories", histories, 1, 8);
  check.range("the width of a filter", width, 1, 255);
  check.that(width % 2 == 1, "the width of a filter is ", width, ", but must be odd");
  check.that(filters_fit(features, histories, width), "filters has shape ",
             Printed<3>{inputs.filters.shape()},
             ", but with C and K rounded up to multiples of 4, H * K must be at most 256 and "
             "C * H * K at most 4096");
  check.input("filters", inputs.filters);
  check.input("history", inputs.history, {batch, histories, tokens});
  check.input("projection", inputs.projection, {channels, features});
}

template <class Space>
LocationProblem<Space> checked(const Check& check, const LocationInputs<Space>& inputs,
                               const LocationOptions& options) {
  const auto [batch, tokens, channels] = inputs.keys.shape();
  const std::int64_t memory_channels = inputs.memory.extent(2);
  check.range("the number of tokens", tokens, 0, 1 << 20);
  check.range("the number of channels of keys", channels, 1, 1 << 16);
  check.range("the number of channels of memory", memory_channels, 0, 1 << 16);
  // Every launch must fit a CUDA grid.
  check.range("the batch size", batch, 0, (1 << 30) / (tokens + channels + memory_channels));
  check.input("keys", inputs.keys);
  check.input("query", inputs.query, {batch, channels});
  if (is_given(inputs.memory))
    check.input("memory", inputs.memory, {batch, tokens, memory_channels});
  check.lengths("lengths", inputs.lengths, batch);
  check.input("v", inputs.v, {channels});
  check_location_term(check, inputs);
  return {inputs,
          batch,
          static_cast<int>(tokens),
          static_cast<int>(channels),
          static_cast<int>(memory_channels),
          static_cast<int>(inputs.filters.extent(0)),
          static_cast<int>(inputs.filters.extent(1)),
          static_cast<int>(inputs.filters.extent(2)),
          options.normalize == Normalize::sigmoid};
}

/// The same memory as a batch of one.
template <int Rank, class Space, class... Types>
auto as_batch(const AnyView<Rank, Space, Types...>& any) {
  return any.visit([](auto view) {
    Shape<Rank + 1> shape{1};
    Shape<Rank + 1> strides{};
    for (int axis = 0; axis < Rank; ++axis) {
      shape[axis + 1] = view.extent(axis);
      strides[axis + 1] = view.stride(axis);
    }
    using Element = std::remove_pointer_t<decltype(view.data())>;
    return AnyView<Rank + 1, Space, Types...>(
        View<Element, Rank + 1, Space>(view.data(), shape, strides));
  });
}

std::int64_t attention_bytes(Cpu where, const LocationProblem<Host>& problem);
std::int64_t attention_bytes(Cuda where, const LocationProblem<Device>& problem);
std::int64_t attention_backward_bytes(Cpu where, const LocationProblem<Host>& problem);
std::int64_t attention_backward_bytes(Cuda where, const LocationProblem<Device>& problem);

void attend(Cpu where, const LocationProblem<Host>& problem, const LocationOutputs<Host>& out,
            std::byte* workspace);
void attend(Cuda where, const LocationProblem<Device>& problem, const LocationOutputs<Device>& out,
            std::byte* workspace);

void attend_backward(Cpu where, const LocationProblem<Host>& problem,
                     const LocationUpstream<Host>& upstream, const LocationGradients<Host>& out,
                     std::byte* workspace);
void attend_backward(Cuda where, const LocationProblem<Device>& problem,
                     const LocationUpstream<Device>& upstream, const LocationGradients<Device>& out,
                     std::byte* workspace);

}  // namespace detail

template <class Where>
std::int64_t location_attention_workspace_bytes(Where where,
                                                const LocationInputs<SpaceOf<Where>>& inputs) {
  const detail::Check check("location_attention_workspace_bytes");
  return detail::attention_bytes(where, checked(check, inputs, {}));
}

template <class Where>
void location_attention(Where where, const LocationInputs<SpaceOf<Where>>& inputs,
                        const LocationOutputs<SpaceOf<Where>>& out,
                        Workspace<SpaceOf<Where>> workspace, const LocationOptions& options) {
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
