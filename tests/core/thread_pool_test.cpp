#include "core/thread_pool.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "support/backend.hpp"

namespace test {
namespace {

using fasttts::detail::parallel_for;

bool each_task_runs_once() {
  std::vector<int> runs(500);
  std::atomic<bool> busy[4] = {};
  std::atomic<bool> shared_a_worker{false};
  parallel_for(4, 500, [&](std::int64_t task, int worker) {
    if (busy[worker].exchange(true)) shared_a_worker = true;
    ++runs[task];
    busy[worker] = false;
  });
  return !shared_a_worker && runs == std::vector<int>(500, 1);
}

/// Whether three tasks were all under way at one time.
bool runs_in_parallel() {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  std::atomic<int> arrived{0};
  parallel_for(3, 3, [&](std::int64_t, int) {
    ++arrived;
    while (arrived < 3 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  });
  return std::chrono::steady_clock::now() < deadline;
}

TEST_CASE("threads: several callers may use the pool at once") {
  std::atomic<int> failures{0};
  const auto call = [&] {
    for (int round = 0; round < cases(50); ++round) failures += each_task_runs_once() ? 0 : 1;
  };
  std::thread other(call);
  call();
  other.join();
  CHECK(failures == 0);
}

TEST_CASE("threads: the pool works on both sides of a fork" * doctest::test_suite("fork")) {
  REQUIRE(runs_in_parallel());
  const pid_t child = fork();
  if (child == 0) _exit(runs_in_parallel() ? 0 : 1);
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(runs_in_parallel());
}

TEST_CASE("threads: a negative count is refused") {
  CHECK_ERROR(fasttts::align_workspace_bytes(fasttts::Cpu{-1}, {1, 1, 1}), "threads is -1");
}

}  // namespace
}  // namespace test
