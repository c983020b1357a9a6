// The definitions for <fasttts/data/ring.hpp>.
//
// The consumer assigns the work. When it frees a slot, it gives that slot the next index and passes
// it to producer `index % producers`, and it collects the full slots in the same order. So every
// queue has one writer and one reader, and is wait-free, and the order needs no sorting.
#pragma once

#include <algorithm>
#include <boost/lockfree/spsc_queue.hpp>
#include <exception>
#include <thread>
#include <utility>

#include "fasttts/core/detail/check.hpp"
#include "fasttts/data/ring.hpp"

namespace fasttts {

/// One producer, and the slots on their way to it and back.
template <class Slot>
struct PrefetchRing<Slot>::Worker {
  explicit Worker(std::size_t slots) : free(slots), full(slots) {}

  boost::lockfree::spsc_queue<int> free;
  boost::lockfree::spsc_queue<int> full;
  detail::EventCount wakeup;
  std::thread thread;
};

template <class Slot>
struct PrefetchRing<Slot>::Outcome {
  bool is_full = false;
  std::exception_ptr error;
};

template <class Slot>
PrefetchRing<Slot>::PrefetchRing(std::vector<Slot> slots, int producers, Fill fill)
    : slots_(std::move(slots)), outcomes_(slots_.size()), fill_(std::move(fill)) {
  const detail::Check check("PrefetchRing");
  check.range("the number of slots", slots_.size(), 1, 4096);
  check.range("producers", producers, 1, 4096);
  for (int i = 0; i < producers; ++i) workers_.emplace_back(slots_.size());
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) give_back(static_cast<int>(slot));
  try {
    for (int i = 0; i < producers; ++i) workers_[i].thread = std::thread([this, i] { produce(i); });
  } catch (...) {
    stop();
    throw;
  }
}

template <class Slot>
auto PrefetchRing<Slot>::next() -> Lease {
  wait({});
  if (is_closed()) return {};
  int slot = 0;
  worker_of(delivered_++).full.pop(slot);
  Lease lease(&slots_[slot], {this});
  if (outcomes_[slot].error) std::rethrow_exception(std::exchange(outcomes_[slot].error, nullptr));
  if (outcomes_[slot].is_full) return lease;
  close();
  return {};
}

template <class Slot>
bool PrefetchRing<Slot>::wait_for(std::chrono::nanoseconds most) {
  constexpr std::chrono::nanoseconds century = std::chrono::hours(24 * 36500);
  return wait(detail::EventCount::Clock::now() + std::min(most, century));
}

template <class Slot>
void PrefetchRing<Slot>::close() {
  closed_.store(true, std::memory_order_release);
  consumer_.notify();
  for (Worker& worker : workers_) worker.wakeup.notify();
}

template <class Slot>
RingWaits PrefetchRing<Slot>::waits() const {
  RingWaits all{consumer_.seconds_waited()};
  for (const Worker& worker : workers_) all.producer_seconds += worker.wakeup.seconds_waited();
  return all;
}

template <class Slot>
bool PrefetchRing<Slot>::wait(std::optional<detail::EventCount::Clock::time_point> deadline) {
  detail::Check("PrefetchRing")
      .that(delivered_ < issued_ || is_closed(), "all ", slots_.size(),
            " slots are leased, so none can be filled: end a lease first");
  Worker& worker = worker_of(delivered_);
  return consumer_.wait([&] { return worker.full.read_available() > 0 || is_closed(); }, deadline);
}

template <class Slot>
void PrefetchRing<Slot>::give_back(int slot) {
  Worker& worker = worker_of(issued_++);
  worker.free.push(slot);
  worker.wakeup.notify();
}

template <class Slot>
void PrefetchRing<Slot>::produce(int producer) {
  Worker& worker = workers_[producer];
  for (std::int64_t index = producer;; index += static_cast<std::int64_t>(workers_.size())) {
    int slot = 0;
    worker.wakeup.wait([&] { return is_closed() || worker.free.pop(slot); });
    if (is_closed()) return;
    try {
      outcomes_[slot].is_full = fill_(slots_[slot], RingTask(index, producer, closed_));
    } catch (...) {
      outcomes_[slot].error = std::current_exception();
    }
    worker.full.push(slot);
    consumer_.notify();
  }
}

template <class Slot>
void PrefetchRing<Slot>::stop() {
  close();
  for (Worker& worker : workers_) {
    if (worker.thread.joinable()) worker.thread.join();
  }
}

}  // namespace fasttts
