// The CUDA back end of the shared loops: one kernel for a whole list of jobs.
#pragma once

#include <cstdio>

#include "core/loops/row.cuh"
#include "simt/launch.cuh"

/// Marks a functor's methods, and any function that they call.
#define FASTTTS_FORMULA FASTTTS_DEVICE

namespace fasttts::detail::loops {

using Where = Cuda;

template <class Function, class List>
struct Loop {
  static constexpr int max_threads = Team::block_size;

  /// An operand takes about eight registers. Without a bound, ptxas spends more than it needs.
  static constexpr int operands = List::Job::operands + Function::extra_registers / 8;
  static constexpr int min_blocks = operands <= 5 ? 3 : operands <= 9 ? 2 : 1;

  Function function;
  List list;
  int first_blocks[List::capacity];

  FASTTTS_DEVICE void operator()() const {
    int job = 0;
    if constexpr (List::capacity > 1) {
      static_assert(List::capacity <= 64);
      for (int step = 32; step > 0; step /= 2) {
        if (job + step < list.count && first_blocks[job + step] <= simt::block_index()) job += step;
      }
    }
    const Row row(list.jobs[job], simt::block_index() - first_blocks[job]);
    function(row);
  }
};

template <class Function, class List>
void run_jobs(const char* operation, Cuda where, const Function& function, const List& list) {
  static_assert(sizeof(Loop<Function, List>) <= 4096, "the functor is too large for a list");
  char name[80];
  std::snprintf(name, sizeof name, "fasttts::%s", operation);
  const NvtxRange range(name);

  Loop<Function, List> loop{function, list, {}};
  std::int64_t blocks = 0;
  for (int i = 0; i < list.count; ++i) {
    const Partition& partition = list.jobs[i].partition;
    loop.first_blocks[i] = static_cast<int>(blocks);
    blocks += ceil_div(partition.tasks(), Team(partition).teams_per_block());
  }
  Check(operation).range("the number of blocks", blocks, 1, INT32_MAX);
  static_assert(SharedMask::shared_bytes >= Team::shared_bytes);
  simt::launch(operation, where, {blocks, Team::block_size, SharedMask::shared_bytes}, loop);
}

}  // namespace fasttts::detail::loops
