// The means of means.hpp on a CPU. It chooses a SIMD target, and shares tasks among threads.
#pragma once

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/means-inl.hpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <numeric>

#include "core/thread_pool.hpp"
#include "layers/means-inl.hpp"

namespace fasttts::detail::lists {

HWY_EXPORT(count_tasks);
HWY_EXPORT(sum_distances);
HWY_EXPORT(write_slopes);

/// Calls `run(task)` for each task, and returns their number.
template <class Run>
std::int64_t for_each_task(Cpu where, const Mean<Host>& mean, const Run& run) {
  constexpr std::int64_t share_size = 8;
  const std::int64_t tasks = HWY_DYNAMIC_DISPATCH(count_tasks)(mean);
  const std::int64_t shares = ceil_div(tasks, share_size);
  parallel_for(worker_count(where, shares), shares, [&](std::int64_t share, int /*worker*/) {
    const std::int64_t end = std::min(tasks, (share + 1) * share_size);
    for (std::int64_t task = share * share_size; task < end; ++task) run(task);
  });
  return tasks;
}

/// Each task has a sum of its own, so that the total does not depend on the threads.
template <class AnyMeans>
float* take_sums(Cpu /*where*/, Carver& carver, const AnyMeans& means) {
  std::int64_t most = 0;
  for (std::int64_t i = 0; i < means.count; ++i)
    most = std::max(most, HWY_DYNAMIC_DISPATCH(count_tasks)(means.mean_at(i)));
  return carver.take<float>(most);
}

template <class AnyMeans>
void add_means(Cpu where, const AnyMeans& means, HostView<float, 1> loss, HostView<float, 1> terms,
               float* sums) {
  float total = 0;
  for (std::int64_t i = 0; i < means.count; ++i) {
    const Mean<Host> mean = means.mean_at(i);
    const std::int64_t tasks = for_each_task(where, mean, [&](std::int64_t task) {
      sums[task] = HWY_DYNAMIC_DISPATCH(sum_distances)(mean, means.distance, task);
    });
    // A large map has thousands of sums, and adding them one by one in float32 would lose digits.
    const float term = static_cast<float>(std::accumulate(sums, sums + tasks, 0.0)) / mean.size();
    if (terms.data() != nullptr) terms(i) = term;
    total += term;
  }
  loss(0) = means.weight * total;
}

template <class AnyMeans>
void add_means_backward(Cpu where, const AnyMeans& means, HostView<const float, 1> grad_loss,
                        HostView<const float, 1> grad_terms) {
  for (std::int64_t i = 0; i < means.count; ++i) {
    const Mean<Host> mean = means.mean_at(i);
    const float upstream = (grad_loss.data() != nullptr ? means.weight * grad_loss(0) : 0) +
                           (grad_terms.data() != nullptr ? grad_terms(i) : 0);
    for_each_task(where, mean, [&](std::int64_t task) {
      HWY_DYNAMIC_DISPATCH(write_slopes)(mean, means.distance, upstream / mean.size(), task);
    });
  }
}

}  // namespace fasttts::detail::lists
