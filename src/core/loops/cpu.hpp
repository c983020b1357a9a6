// The CPU back end of the shared loops. It chooses a SIMD target, and shares tasks among threads.
#pragma once

// Highway repeats only one file for each target. Loops that build on these name their own.
#ifndef FASTTTS_LOOPS_TARGET_INCLUDE
#define FASTTTS_LOOPS_TARGET_INCLUDE "core/loops/row-inl.hpp"
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE FASTTTS_LOOPS_TARGET_INCLUDE
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include FASTTTS_LOOPS_TARGET_INCLUDE
#include "core/thread_pool.hpp"

/// Marks a functor's methods, and any function that they call.
#define FASTTTS_FORMULA inline

namespace fasttts::detail::loops {

using Where = Cpu;

HWY_EXPORT(target_bit);

/// Calls `use(target)` for the target that Highway has chosen. Its own dispatch takes no templates.
template <std::int64_t candidates = HWY_TARGETS, class Use>
void with_target(const Use& use) {
  constexpr std::int64_t best = candidates & -candidates;
  if constexpr (candidates != best) {
    if (HWY_DYNAMIC_DISPATCH(target_bit)() != best) return with_target<candidates - best>(use);
  }
  use(decltype(target_for(std::integral_constant<std::int64_t, best>()))());
}

template <class Function, class List>
void run_jobs(const char* /*operation*/, Cpu where, const Function& function, const List& list) {
  with_target([&](auto target) {
    // A thread takes a share of one job at a time, of about this many elements.
    constexpr std::int64_t share_size = 1 << 15;
    struct Shares {
      int group;
      int tasks_each;
      std::int64_t first;
    } shares[List::capacity];
    std::int64_t count = 0;
    for (int i = 0; i < list.count; ++i) {
      const Partition& partition = list.jobs[i].partition;
      const int group = partition.lanes_take_rows ? target.lane_count : 1;
      const std::int64_t length = std::clamp(partition.length, 1, partition.segment_length);
      shares[i] = {group, static_cast<int>(ceil_div(share_size, group * length)), count};
      count += ceil_div(partition.tasks(group), shares[i].tasks_each);
    }
    parallel_for(worker_count(where, count), count, [&](std::int64_t share, int /*worker*/) {
      int i = list.count - 1;
      while (shares[i].first > share) --i;
      const auto [group, tasks_each, first_share] = shares[i];
      const auto first = static_cast<int>(share - first_share) * tasks_each;
      const int end = std::min(first + tasks_each, list.jobs[i].partition.tasks(group));
      target.run(function, list.jobs[i], group, first, end);
    });
  });
}

}  // namespace fasttts::detail::loops
