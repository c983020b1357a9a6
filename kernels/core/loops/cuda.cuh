// The CUDA back end of the shared loops: one kernel for a whole list of jobs.
#pragma once

#include <algorithm>
#include <cstdio>

#include "core/loops/strided_row.cuh"
#include "core/loops/vector_row.cuh"
#include "simt/launch.cuh"

/// Marks a functor's methods, and any function that they call.
#define FASTTTS_FORMULA FASTTTS_DEVICE

namespace fasttts::detail::loops {

using Where = Cuda;

/// An operand takes about eight registers, so a functor's extra ones count as more operands.
template <class Function, class Job>
inline constexpr int operands_of = Job::operands + Function::extra_registers / 8;

template <class Row, class Function, class List>
struct Loop {
  static constexpr int max_threads = Team::block_size;

  /// Without a bound, ptxas spends more registers than it needs.
  static constexpr int operands = operands_of<Function, typename List::Job>;
  static constexpr int min_blocks = operands <= 5 ? 3 : operands <= 9 ? 2 : 1;

  Function function;
  List list;
  int first_blocks[List::capacity];

  FASTTTS_DEVICE void operator()() const {
    static_assert(List::capacity <= 64);
    int job = 0;
    FASTTTS_UNROLL
    for (int step = 32; step > 0; step /= 2) {
      if (step >= List::capacity) continue;
      if (job + step < list.count && first_blocks[job + step] <= simt::block_index()) job += step;
    }
    const Row row(list.jobs[job], simt::block_index() - first_blocks[job]);
    function(row);
  }
};

/// For a pass that would leave most multiprocessors idle, such as a cell's.
/// It must have no sums, whose order follows from the segments.
template <class Row>
void shorten_segments(Partition& partition) {
  constexpr int few_blocks = 64;
  const int step = Row::slots * Team(partition).size();
  while (Row::blocks(partition) < few_blocks && partition.segment_length > step) {
    partition.segment_length /= 2;
    partition.segments = std::max(ceil_div(partition.length, partition.segment_length), 1);
  }
}

template <class Row, class Function, class List>
void launch_loop(const char* operation, Cuda where, const Function& function, const List& list) {
  static_assert(sizeof(Loop<Row, Function, List>) <= 4096, "the functor is too large for a list");
  Loop<Row, Function, List> loop{function, list, {}};
  std::int64_t blocks = 0;
  int shared_bytes = 0;
  for (int i = 0; i < list.count; ++i) {
    auto& job = loop.list.jobs[i];
    if (!Function::has_vector_kernel && !Function::is_row_wise && job.sums == 0)
      shorten_segments<Row>(job.partition);
    loop.first_blocks[i] = static_cast<int>(blocks);
    blocks += Row::blocks(job.partition);
    shared_bytes = std::max(shared_bytes, Row::shared_bytes(job));
  }
  Check(operation).range("the number of blocks", blocks, 1, INT32_MAX);
  simt::launch(operation, where, {blocks, Team::block_size, shared_bytes}, loop);
}

template <class Function, class List>
void run_jobs(const char* operation, Cuda where, const Function& function, const List& list) {
  using Job = typename List::Job;
  char name[80];
  std::snprintf(name, sizeof name, "fasttts::%s", operation);
  const NvtxRange range(name);
  if constexpr (Function::has_vector_kernel) {
    using Row = VectorRow<Job, operands_of<Function, Job> <= 9 ? 2 : 1, Function::has_vector_sums>;
    if (std::all_of(list.jobs, list.jobs + list.count, Row::serves))
      return launch_loop<Row>(operation, where, function, list);
  }
  launch_loop<StridedRow<Job>>(operation, where, function, list);
}

}  // namespace fasttts::detail::loops
