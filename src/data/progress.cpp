#include "fasttts/data/detail/progress.hpp"

#include <utility>

namespace fasttts::detail {
namespace {

using Clock = std::chrono::steady_clock;

thread_local ProgressWatcher* current = nullptr;

}  // namespace

ProgressWatcher::ProgressWatcher(std::function<void(const Progress&)> watch)
    : watch_(std::move(watch)),
      due_(Clock::now() + interval),
      outer_(std::exchange(current, this)) {}

ProgressWatcher::~ProgressWatcher() { current = outer_; }

void ProgressWatcher::report(const Progress& progress) {
  if (current == nullptr || Clock::now() < current->due_) return;
  current->watch_(progress);
  current->due_ = Clock::now() + interval;
}

}  // namespace fasttts::detail
