// A decoder step's attention on the CPU. A task takes an item.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/location/forward.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cmath>

#include "attention/location/tanhs-inl.hpp"
#include "core/thread_pool.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

using location::Item;
using location::Scratch;

void compute_energies(const Item& item, const Scratch& scratch) {
  const float* v = item.parameters.v.data();
  item.pack(scratch);
  for (int first = 0; first < item.length; first += location::block_tokens) {
    const int count = std::min(location::block_tokens, item.length - first);
    const Matrix tanhs =
        compute_tanhs(item, scratch, first, count, {item.problem.memory, item, first});
    for (int token = 0; token < count; ++token) {
      const float* row = tanhs.address(token, 0);
      Vector sum = splat(0);
      for (int channel = 0; channel < item.problem.channels; channel += lanes)
        sum = hn::MulAdd(load_floats(row + channel), load_floats(v + channel), sum);
      scratch.tokens(0, first + token) = sum_of(sum);
    }
  }
}

/// Turns the energies into weights, and returns what is saved.
float normalize_energies(float* values, int length, bool sigmoid) {
  const float highest = *std::max_element(values, values + length);
  const float maximum = sigmoid ? std::min(highest, 0.0F) : highest;
  std::fill(values + length, values + round_up(length, lanes), minus_infinity);
  Vector totals = splat(0);
  for (int token = 0; token < length; token += lanes) {
    const Vector energy = load_floats(values + token);
    const Vector level = sigmoid ? hn::Min(energy, splat(0)) : energy;
    Vector numerator = exp2_of_nonpositive(hn::Mul(hn::Sub(level, splat(maximum)), splat(log2_e)));
    if (sigmoid)
      numerator =
          hn::Div(numerator,
                  hn::Add(splat(1), exp2_of_nonpositive(hn::Mul(hn::Abs(energy), splat(-log2_e)))));
    totals = hn::Add(totals, numerator);
    store_floats(numerator, values + token);
  }
  const float total = sum_of(totals);
  for (int token = 0; token < length; token += lanes)
    store_floats(hn::Div(load_floats(values + token), splat(total)), values + token);
  return sigmoid ? total * std::exp(maximum) : 0;
}

/// Adds `count` weighted rows of the memory, from `first`, to the context.
template <int count, class T>
HWY_INLINE void add_weighted_rows(HostView<const T, 2> memory, const float* weights, int first,
                                  float* context) {
  const std::int64_t channels = memory.extent(1);
  for (std::int64_t channel = 0; channel < channels; channel += lanes) {
    Vector sum = load_floats(context + channel);
#pragma GCC unroll 4
    for (int token = first; token < first + count; ++token) {
      const Vector values =
          load_floats(memory.address(token, channel), memory.stride(1), channels - channel);
      sum = hn::MulAdd(splat(weights[token]), values, sum);
    }
    store_floats(sum, context + channel);
  }
}

template <class T>
void weighted_sum(HostView<const T, 2> memory, const float* weights, int length, float* context) {
  std::fill_n(context, round_up(memory.extent(1), lanes), 0.0F);
  int token = 0;
  for (; token + 4 <= length; token += 4) add_weighted_rows<4>(memory, weights, token, context);
  for (; token < length; ++token) add_weighted_rows<1>(memory, weights, token, context);
}

void attend_item(const Item& item, const LocationOutputs<Host>& out, const Scratch& scratch) {
  float saved = 0;
  if (item.length > 0) {
    compute_energies(item, scratch);
    saved = normalize_energies(scratch.tokens.data(), item.length, item.problem.sigmoid);
  }
  if (out.saved.data() != nullptr) out.saved(item.index) = saved;
  convert(scratch.tokens.sliced(1, 0, item.length), item.row_of(out.weights));
  pad(item.row_of(out.weights), 1, item.length);
  if (out.context.data() == nullptr) return;
  item.problem.memory[item.index].visit([&](auto memory) {
    weighted_sum(memory, scratch.tokens.data(), item.length, scratch.context.data());
  });
  convert(scratch.context, item.row_of(out.context));
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(attend_item);

std::int64_t attention_bytes(Cpu where, const LocationProblem<Host>& problem) {
  return scratch_bytes<location::Parameters>(problem) +
         worker_count(where, problem.batch) * scratch_bytes<location::Scratch>(problem);
}

void attend(Cpu where, const LocationProblem<Host>& problem, const LocationOutputs<Host>& out,
            std::byte* workspace) {
  const auto parameters = scratch_of<location::Parameters>(0, workspace, problem);
  parameters.pack(problem);
  const auto run = [&](std::int64_t item, const location::Scratch& scratch) {
    if (out.status.data() != nullptr) {
      out.status(item) =
          status_of_length(length_of(problem.lengths, item, problem.tokens), problem.tokens);
    }
    HWY_DYNAMIC_DISPATCH(attend_item)({problem, parameters, item}, out, scratch);
  };
  for_each_item<location::Scratch>(
      where, problem.batch, workspace + scratch_bytes<location::Parameters>(problem), problem, run);
}

}  // namespace fasttts::detail
#endif
