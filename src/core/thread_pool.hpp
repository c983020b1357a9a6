#pragma once

#include <cstdint>

#include "core/scratch.hpp"
#include "fasttts/core/cpu.hpp"

namespace fasttts::detail {

/// How many workers `parallel_for` uses for this many tasks. Throws for a bad thread count.
int worker_count(Cpu where, std::int64_t tasks);

using TaskFunction = void (*)(const void* closure, std::int64_t task, int worker);
void run_tasks(int workers, std::int64_t tasks, TaskFunction function, const void* closure);

/// Calls `body(task, worker)` for each task in [0, tasks), and returns when all are done.
/// No two calls run at once with the same `worker`, which is below `workers`. `body` must not
/// throw.
template <class Body>
void parallel_for(int workers, std::int64_t tasks, const Body& body) {
  const auto call = [](const void* closure, std::int64_t task, int worker) {
    (*static_cast<const Body*>(closure))(task, worker);
  };
  run_tasks(workers, tasks, call, &body);
}

/// Calls `body(item, scratch)` for each item, with its worker's share of the workspace.
template <class Scratch, class Sizes, class Body>
void for_each_item(Cpu where, std::int64_t batch, std::byte* workspace, const Sizes& sizes,
                   const Body& body) {
  parallel_for(worker_count(where, batch), batch, [&](std::int64_t item, int worker) {
    body(item, scratch_of<Scratch>(worker, workspace, sizes));
  });
}

}  // namespace fasttts::detail
