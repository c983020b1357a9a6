// The backward pass of a decoder step's attention on the CPU. A task takes an item.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/location/backward.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>

#include "attention/location/backward_scratch.hpp"
#include "attention/location/tanhs-inl.hpp"
#include "core/thread_pool.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

using location::BackwardScratch;
using location::BackwardShared;
using location::Item;
using location::Parameters;

/// to[row] = factor * from[row], or with `adds` +=. `from` has whole vectors.
template <class T>
HWY_INLINE void store_row(const float* from, float factor, HostView<T, 1> to, bool adds) {
  const std::int64_t size = to.extent(0);
  for (std::int64_t i = 0; i < size; i += lanes) {
    T* cell = to.address(i);
    const Vector before = adds ? load_floats<T>(cell, to.stride(0), size - i) : splat(0);
    store_floats(hn::MulAdd(splat(factor), load_floats(from + i), before), cell, to.stride(0),
                 size - i);
  }
}

void store_rows(Matrix from, const RealOutput<2, Host>& to, bool adds) {
  to.visit([&](auto typed) {
    for (std::int64_t row = 0; row < typed.extent(0); ++row)
      store_row(from.address(row, 0), 1, typed[row], adds);
  });
}

/// Leaves the gradient of the weights in the scratch's tokens.
void context_backward(const Item& item, const LocationUpstream<Host>& upstream,
                      const LocationGradients<Host>& out, const BackwardScratch& scratch) {
  const Matrix grads = scratch.tokens.sliced(1, 0, item.length);
  upstream.of_weights.data() != nullptr
      ? convert(item.row_of(upstream.of_weights).sliced(1, 0, item.length), grads)
      : fill(grads, 0);
  const bool has_grad_context = upstream.of_context.data() != nullptr;
  if (out.memory.data() != nullptr && !out.accumulate)
    pad(out.memory[item.index], has_grad_context ? item.length : 0, item.problem.memory_channels);
  if (!has_grad_context) return;

  const float* gradient = pack_panels(item.row_of(upstream.of_context), scratch.context).data();
  item.problem.memory[item.index].visit([&](auto memory) {
    const std::int64_t channels = memory.extent(1);
    for (int token = 0; token < item.length; ++token) {
      Vector sum = splat(0);
      for (std::int64_t i = 0; i < channels; i += lanes) {
        const Vector values = load_floats(memory.address(token, i), memory.stride(1), channels - i);
        sum = hn::MulAdd(values, load_floats(gradient + i), sum);
      }
      grads(0, token) += sum_of(sum);
    }
  });
}

/// For `count` tokens from `first`, once `context_backward` has left the context's gradient.
void write_grad_memory(const Item& item, const LocationUpstream<Host>& upstream,
                       const LocationGradients<Host>& out, const BackwardScratch& scratch,
                       int first, int count) {
  if (out.memory.data() == nullptr || upstream.of_context.data() == nullptr) return;
  out.memory[item.index].visit([&](auto grad_memory) {
    for (int token = first; token < first + count; ++token)
      store_row(scratch.context.data(), upstream.weights(item.index, token), grad_memory[token],
                out.accumulate);
  });
}

/// From the gradient of the weights to that of the energies, in place.
void normalization_backward(const Item& item, const LocationUpstream<Host>& upstream,
                            float* grads) {
  const HostView<const float, 1> weights = upstream.weights[item.index];
  const float saved = upstream.saved(item.index);
  double mean = 0;
  for (int token = 0; token < item.length; ++token) mean += double{weights(token)} * grads[token];
  for (int token = 0; token < item.length; ++token) {
    grads[token] =
        weights(token) * (grads[token] - static_cast<float>(mean)) * (1 - weights(token) * saved);
  }
}

/// Replaces each tanh by the gradient of its argument, and adds to those of the query and of v.
void tanh_backward(Matrix tanhs, const float* grad_energies, const float* v, float* grad_v,
                   float* grad_query) {
  for (std::int64_t channel = 0; channel < tanhs.extent(1); channel += lanes) {
    const Vector factor = load_floats(v + channel);
    Vector v_sum = load_floats(grad_v + channel);
    Vector query_sum = load_floats(grad_query + channel);
    for (std::int64_t token = 0; token < tanhs.extent(0); ++token) {
      float* cell = tanhs.data() + token * tanhs.stride(0) + channel;
      const Vector tanh = load_floats(cell);
      const Vector grad_energy = splat(grad_energies[token]);
      const Vector grad_argument =
          hn::Mul(hn::Mul(grad_energy, factor), hn::NegMulAdd(tanh, tanh, splat(1)));
      v_sum = hn::MulAdd(grad_energy, tanh, v_sum);
      query_sum = hn::Add(query_sum, grad_argument);
      store_floats(grad_argument, cell);
    }
    store_floats(v_sum, grad_v + channel);
    store_floats(query_sum, grad_query + channel);
  }
}

/// to[t + k] += patches[t,k]. The zeros around each patch let whole vectors be gathered.
void add_diagonals(Matrix patches, float* to) {
  const auto count = static_cast<int>(patches.extent(0));
  const auto width = static_cast<int>(patches.extent(1));
  for (int place = 0; place < count + width - 1; place += lanes) {
    Vector sum = load_floats(to + place);
    const int end = std::min(count, place + lanes);
    for (int token = std::max(0, place - width + 1); token < end; ++token)
      sum = hn::Add(sum, load_floats(patches.address(token, place - token)));
    store_floats(sum, to + place);
  }
}

void location_backward(const Item& item, const BackwardShared& shared, const Parameters& partial,
                       const BackwardScratch& scratch, int first, Matrix grad_arguments) {
  const location::Problem& problem = item.problem;
  const auto count = static_cast<int>(grad_arguments.extent(0));
  const Matrix grad_features = scratch.grad_features.sliced(0, 0, count);
  const Matrix grad_patches =
      scratch.padded_patches.sliced(0, 0, count).sliced(1, max_lanes, max_lanes + problem.width);
  multiply(scratch.features.sliced(0, 0, count).transposed(0, 1), grad_arguments,
           partial.projection, Product::adds);
  multiply(grad_arguments, shared.projection, grad_features, Product::sets);
  for (int h = 0; h < problem.histories; ++h) {
    multiply(item.patches(scratch, h, first, count).transposed(0, 1), grad_features,
             partial.filters_of(problem, h), Product::adds);
    multiply(grad_features, shared.filters_of(problem, h), grad_patches, Product::sets);
    add_diagonals(grad_patches, scratch.grad_history.address(h, first));
  }
}

void backward_item(const Item& item, const BackwardShared& shared,
                   const LocationUpstream<Host>& upstream, const LocationGradients<Host>& out,
                   const BackwardScratch& scratch) {
  const location::Problem& problem = item.problem;
  const Parameters partial = shared.zeroed_partial(problem, item.index);
  std::fill_n(scratch.grad_query.data(), padded_columns(problem.channels), 0.0F);
  fill(scratch.grad_history, 0);
  fill(scratch.padded_patches, 0);

  context_backward(item, upstream, out, scratch);
  normalization_backward(item, upstream, scratch.tokens.data());
  if (item.length > 0) item.pack(scratch);
  for (int first = 0; first < item.length; first += location::block_tokens) {
    const int count = std::min(location::block_tokens, item.length - first);
    const Matrix block = compute_tanhs(item, scratch, first, count, {out.memory, item, first},
                                       {out.keys, item, first});
    tanh_backward(block, scratch.tokens.data() + first, item.parameters.v.data(), partial.v.data(),
                  scratch.grad_query.data());
    if (out.keys.data() != nullptr)
      store_rows(block, out.keys[item.index].sliced(0, first, first + count), out.accumulate);
    if (problem.features > 0) location_backward(item, shared, partial, scratch, first, block);
    write_grad_memory(item, upstream, out, scratch, first, count);
  }

  if (out.keys.data() != nullptr && !out.accumulate)
    pad(out.keys[item.index], item.length, problem.channels);
  if (out.query.data() != nullptr) convert(scratch.grad_query, item.row_of(out.query));
  if (out.history.data() == nullptr) return;
  const int half = problem.width / 2;
  convert(scratch.grad_history.sliced(1, half, half + item.length), out.history[item.index]);
  pad(out.history[item.index], problem.histories, item.length);
}

void sum_partials(const location::Problem& problem, const BackwardShared& shared,
                  const LocationGradients<Host>& out) {
  const Parameters sum = shared.zeroed_partial(problem, problem.batch);
  for (std::int64_t item = 0; item < problem.batch; ++item)
    store_row(shared.partials.address(item, 0), 1, shared.partials[problem.batch], true);
  if (out.v.data() != nullptr) store_rows(sum.v, as_batch(out.v), out.accumulate);
  if (out.projection.data() != nullptr)
    store_rows(sum.projection, out.projection.transposed(0, 1), out.accumulate);
  for (int h = 0; h < problem.histories && out.filters.data() != nullptr; ++h) {
    store_rows(sum.filters_of(problem, h), out.filters.transposed(0, 1)[h].transposed(0, 1),
               out.accumulate);
  }
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

HWY_EXPORT(backward_item);
HWY_EXPORT(sum_partials);

std::int64_t attention_backward_bytes(Cpu where, const LocationProblem<Host>& problem) {
  return scratch_bytes<location::BackwardShared>(problem) +
         worker_count(where, problem.batch) * scratch_bytes<location::BackwardScratch>(problem);
}

void attend_backward(Cpu where, const LocationProblem<Host>& problem,
                     const LocationUpstream<Host>& upstream, const LocationGradients<Host>& out,
                     std::byte* workspace) {
  const auto shared = scratch_of<location::BackwardShared>(0, workspace, problem);
  shared.pack(problem);
  const auto run = [&](std::int64_t index, const location::BackwardScratch& scratch) {
    const location::Item item{problem, shared.parameters, index};
    HWY_DYNAMIC_DISPATCH(backward_item)(item, shared, upstream, out, scratch);
  };
  for_each_item<location::BackwardScratch>(
      where, problem.batch, workspace + scratch_bytes<location::BackwardShared>(problem), problem,
      run);
  HWY_DYNAMIC_DISPATCH(sum_partials)(problem, shared, out);
}

}  // namespace fasttts::detail
#endif
