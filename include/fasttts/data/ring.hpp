// A ring of slots that several threads fill ahead of one consumer. It needs Boost's headers.
//
// The consumer deals out the work. When it frees a slot, it gives that slot the next index and
// passes it to producer `index % producers`, and it collects them in the same turn. So every queue
// has one writer and one reader, and is wait-free, and the order needs no sorting.
#pragma once

#include <algorithm>
#include <boost/lockfree/spsc_queue.hpp>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "fasttts/core/detail/check.hpp"
#include "fasttts/data/doorbell.hpp"

namespace fasttts {

/// What a producer is asked for.
class RingTask {
 public:
  std::int64_t index;  ///< Its place in the order of delivery, from 0
  int producer;

  /// Whether the ring has been closed. A long task should look now and then, and give up.
  bool is_cancelled() const { return closed_->load(std::memory_order_relaxed); }

 private:
  template <class Slot>
  friend class PrefetchRing;

  RingTask(std::int64_t place, int thread, const std::atomic<bool>& closed)
      : index(place), producer(thread), closed_(&closed) {}

  const std::atomic<bool>* closed_;
};

struct RingWaits {
  double consumer_seconds = 0;  ///< For a full slot. If it grows, the producers are too slow.
  double producer_seconds = 0;  ///< For a free slot, added up over the producers
};

/// `next`, `wait_for` and the end of a lease belong to one thread at a time. `close` and `waits`
/// are for any thread.
template <class Slot>
class PrefetchRing {
  struct GiveBack {
    PrefetchRing* ring = nullptr;
    void operator()(Slot* slot) const {
      ring->give_back(static_cast<int>(slot - ring->slots_.data()));
    }
  };

 public:
  /// Fills a slot. It returns false to end the stream before this task's index.
  using Fill = std::function<bool(Slot&, const RingTask&)>;

  /// A full slot, which is not refilled until this ends. It must not outlive the ring.
  using Lease = std::unique_ptr<Slot, GiveBack>;

  /// Starts the producers, which call `fill` at the same time as each other. With two slots more
  /// than producers, none need wait. Throws `Error` unless there are from 1 to 4,096 of each.
  PrefetchRing(std::vector<Slot> slots, int producers, Fill fill)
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

  /// It waits only for the calls of `fill` that have begun.
  ~PrefetchRing() { stop(); }
  PrefetchRing(const PrefetchRing&) = delete;
  PrefetchRing& operator=(const PrefetchRing&) = delete;

  /// The next slot in order, or none once the stream has ended or the ring is closed. If its `fill`
  /// threw, this throws the same, and the call after it goes on with the next index.
  Lease next() {
    wait({});
    if (is_closed()) return {};
    int slot = 0;
    lane_of(delivered_++).full.pop(slot);
    Lease lease(&slots_[slot], {this});
    if (outcomes_[slot].error)
      std::rethrow_exception(std::exchange(outcomes_[slot].error, nullptr));
    if (outcomes_[slot].is_full) return lease;
    close();
    return {};
  }

  /// Returns whether `next` would now return at once.
  bool wait_for(std::chrono::nanoseconds most) {
    constexpr std::chrono::nanoseconds century = std::chrono::hours(24 * 36500);
    return wait(detail::Doorbell::Clock::now() + std::min(most, century));
  }

  /// Wakes every thread, and starts no more fills. It does not wait.
  void close() {
    closed_.store(true, std::memory_order_release);
    consumer_.ring();
    for (Lane& lane : lanes_) lane.doorbell.ring();
  }

  RingWaits waits() const {
    RingWaits all{consumer_.seconds_waited()};
    for (const Lane& lane : lanes_) all.producer_seconds += lane.doorbell.seconds_waited();
    return all;
  }

 private:
  /// One producer, and the slots on their way to it and back.
  struct Lane {
    explicit Lane(std::size_t slots) : free(slots), full(slots) {}

    boost::lockfree::spsc_queue<int> free;
    boost::lockfree::spsc_queue<int> full;
    detail::Doorbell doorbell;
    std::thread thread;
  };

  struct Outcome {
    bool is_full = false;
    std::exception_ptr error;
  };

  bool is_closed() const { return closed_.load(std::memory_order_acquire); }
  Lane& lane_of(std::int64_t index) { return lanes_[index % lanes_.size()]; }

  bool wait(std::optional<detail::Doorbell::Clock::time_point> deadline) {
    detail::Check("PrefetchRing")
        .that(delivered_ < dealt_ || is_closed(), "all ", slots_.size(),
              " slots are leased, so none can be filled: end a lease first");
    Lane& lane = lane_of(delivered_);
    return consumer_.wait([&] { return lane.full.read_available() > 0 || is_closed(); }, deadline);
  }

  void give_back(int slot) {
    Lane& lane = lane_of(dealt_++);
    lane.free.push(slot);
    lane.doorbell.ring();
  }

  void produce(int producer) {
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

  void stop() {
    close();
    for (Lane& lane : lanes_) {
      if (lane.thread.joinable()) lane.thread.join();
    }
  }

  std::vector<Slot> slots_;
  std::vector<Outcome> outcomes_;
  Fill fill_;
  std::deque<Lane> lanes_;
  detail::Doorbell consumer_;
  std::atomic<bool> closed_{false};
  std::int64_t dealt_ = 0;
  std::int64_t delivered_ = 0;
};

}  // namespace fasttts
