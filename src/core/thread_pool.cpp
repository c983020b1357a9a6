// OpenMP's pool would serve, but it hangs in a forked child, and DataLoader workers are forks.
#include "core/thread_pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#include "fasttts/core/detail/check.hpp"

namespace fasttts::detail {
namespace {

constexpr int max_threads = 4096;

int available_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

struct Job {
  std::int64_t tasks;
  TaskFunction function;
  const void* closure;
  std::atomic<std::int64_t> next{0};

  void work(int worker) {
    for (std::int64_t task = next++; task < tasks; task = next++) function(closure, task, worker);
  }
};

/// Helper threads that join one job at a time. It is never destroyed, so they need no shutdown.
class Pool {
 public:
  /// Returns false, having done nothing, if another thread's job has the pool.
  bool try_run(Job& job, int helpers) {
    std::unique_lock lock(mutex_);
    if (job_ != nullptr) return false;
    grow(helpers);
    job_ = &job;
    helpers_wanted_ = helpers;
    lock.unlock();
    for (int helper = 0; helper < helpers; ++helper) job_posted_.notify_one();

    job.work(0);

    lock.lock();
    helpers_wanted_ = 0;  // A helper that has not woken yet is not waited for.
    helpers_left_.wait(lock, [this] { return working_ == 0; });
    job_ = nullptr;
    return true;
  }

 private:
  void grow(int helpers) {
    try {
      for (; threads_ < helpers; ++threads_) std::thread([this] { help(); }).detach();
    } catch (const std::system_error&) {
      // The system has no more threads to give. Those that exist finish the job.
    }
  }

  [[noreturn]] void help() {
    std::unique_lock lock(mutex_);
    for (;;) {
      job_posted_.wait(lock, [this] { return helpers_wanted_ > 0; });
      const int worker = helpers_wanted_--;
      Job* job = job_;
      ++working_;
      lock.unlock();
      job->work(worker);
      lock.lock();
      if (--working_ == 0) helpers_left_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable job_posted_;
  std::condition_variable helpers_left_;
  Job* job_ = nullptr;
  int threads_ = 0;
  int helpers_wanted_ = 0;
  int working_ = 0;
};

/// A forked child has the pool's memory without its threads, so it builds a new pool in place.
Pool& pool() {
  alignas(Pool) static std::byte storage[sizeof(Pool)];
  static Pool* const instance = [] {
    pthread_atfork(nullptr, nullptr, [] { new (storage) Pool; });
    return new (storage) Pool;
  }();
  return *instance;
}

}  // namespace

int worker_count(Cpu where, std::int64_t tasks) {
  Check("Cpu").range("threads", where.threads, 0, max_threads);
  // Counted once, so that a workspace sized earlier still fits if the affinity changes.
  static const int cores = available_cores();
  const int threads = where.threads == 0 ? cores : where.threads;
  return static_cast<int>(std::min<std::int64_t>(tasks, threads));
}

void run_tasks(int workers, std::int64_t tasks, TaskFunction function, const void* closure) {
  Job job{tasks, function, closure};
  const auto helpers = static_cast<int>(std::min<std::int64_t>(workers, tasks) - 1);
  if (helpers <= 0 || !pool().try_run(job, helpers)) job.work(0);
}

}  // namespace fasttts::detail
