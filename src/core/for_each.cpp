#include "fasttts/core/detail/for_each.hpp"

#include <atomic>
#include <exception>

#include "core/thread_pool.hpp"

namespace fasttts::detail {

void for_each_range(Cpu where, std::int64_t count, RangeFunction function, const void* closure) {
  // The cost of an index is unknown, so each thread gets a few ranges, which evens out their loads.
  const int workers = worker_count(where, count);
  const std::int64_t ranges = std::min<std::int64_t>(count, workers == 1 ? 1 : 4 * workers);
  std::atomic<bool> has_failed{false};
  std::exception_ptr failure;
  parallel_for(workers, ranges, [&](std::int64_t range, int /*worker*/) {
    try {
      function(closure, count * range / ranges, count * (range + 1) / ranges);
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace fasttts::detail
