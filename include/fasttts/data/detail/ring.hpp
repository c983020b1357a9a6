// The definitions for <fasttts/data/ring.hpp>.
//
// The consumer deals out the work. When it frees a slot, it gives that slot the next index and
// passes it to producer `index % producers`, and it collects them in the same turn. So every queue
// has one writer and one reader, and is wait-free, and the order needs no sorting.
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
struct PrefetchRing<Slot>::Lane {
  explicit Lane(std::size_t slots) : free(slots), full(slots) {}

  boost::lockfree::spsc_queue<int> free;
  boost::lockfree::spsc_queue<int> full;
  detail::Doorbell doorbell;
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
  for (int i = 0; i < producers; ++i) lanes_.emplace_back(slots_.size());
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) give_back(static_cast<int>(slot));
  try {
    for (int i = 0; i < producers; ++i) lanes_[i].thread = std::thread([this, i] { produce(i); });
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
  lane_of(delivered_++).full.pop(slot);
  Lease lease(&slots_[slot], {this});
  if (outcomes_[slot].error) std::rethrow_exception(std::exchange(outcomes_[slot].error, nullptr));
  if (outcomes_[slot].is_full) return lease;
  close();
  return {};
}

template <class Slot>
bool PrefetchRing<Slot>::wait_for(std::chrono::nanoseconds most) {
  constexpr std::chrono::nanoseconds century = std::chrono::hours(24 * 36500);
  return wait(detail::Doorbell::Clock::now() + std::min(most, century));
}

template <class Slot>
void PrefetchRing<Slot>::close() {
  closed_.store(true, std::memory_order_release);
  consumer_.ring();
  for (Lane& lane : lanes_) lane.doorbell.ring();
}

template <class Slot>
RingWaits PrefetchRing<Slot>::waits() const {
  RingWaits all{consumer_.seconds_waited()};
  for (const Lane& lane : lanes_) all.producer_seconds += lane.doorbell.seconds_waited();
  return all;
}

template <class Slot>
bool PrefetchRing<Slot>::wait(std::optional<detail::Doorbell::Clock::time_point> deadline) {
  detail::Check("PrefetchRing")
      .that(delivered_ < dealt_ || is_closed(), "all ", slots_.size(),
            " slots are leased, so none can be filled: end a lease first");
  Lane& lane = lane_of(delivered_);
  return consumer_.wait([&] { return lane.full.read_available() > 0 || is_closed(); }, deadline);
}

template <class Slot>
void PrefetchRing<Slot>::give_back(int slot) {
  Lane& lane = lane_of(dealt_++);
  lane.free.push(slot);
  lane.doorbell.ring();
}

template <class Slot>
void PrefetchRing<Slot>::produce(int producer) {
  Lane& lane = lanes_[producer];
  for (std::int64_t index = producer;; index += static_cast<std::int64_t>(lanes_.size())) {
    int slot = 0;
    lane.doorbell.wait([&] { return is_closed() || lane.free.pop(slot); });
    if (is_closed()) return;
    try {
      outcomes_[slot].is_full = fill_(slots_[slot], RingTask(index, producer, closed_));
    } catch (...) {
      outcomes_[slot].error = std::current_exception();
    }
    lane.full.push(slot);
    consumer_.ring();
  }
}

template <class Slot>
void PrefetchRing<Slot>::stop() {
  close();
  for (Lane& lane : lanes_) {
    if (lane.thread.joinable()) lane.thread.join();
  }
}

}  // namespace fasttts
