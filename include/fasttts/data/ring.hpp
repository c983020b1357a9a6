// A ring of slots that several threads fill ahead of one consumer. It needs Boost's headers.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "fasttts/data/detail/event_count.hpp"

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
  PrefetchRing(std::vector<Slot> slots, int producers, Fill fill);

  /// Closes the ring, and waits only for the calls of `fill` that have begun.
  ~PrefetchRing() { stop(); }
  PrefetchRing(const PrefetchRing&) = delete;
  PrefetchRing& operator=(const PrefetchRing&) = delete;

  /// The next slot in order, or none once the stream has ended or the ring is closed. If its `fill`
  /// threw, this throws the same, and the call after it goes on with the next index.
  Lease next();

  /// Returns whether `next` would now return at once.
  bool wait_for(std::chrono::nanoseconds most);

  /// Wakes every thread, and starts no more fills. It does not wait.
  void close();

  RingWaits waits() const;

 private:
  struct Worker;
  struct Outcome;

  bool is_closed() const { return closed_.load(std::memory_order_acquire); }
  Worker& worker_of(std::int64_t index) { return workers_[index % workers_.size()]; }

  bool wait(std::optional<detail::EventCount::Clock::time_point> deadline);
  void give_back(int slot);
  void produce(int producer);
  void stop();

  std::vector<Slot> slots_;
  std::vector<Outcome> outcomes_;
  Fill fill_;
  std::deque<Worker> workers_;
  detail::EventCount consumer_;
  std::atomic<bool> closed_{false};
  std::int64_t issued_ = 0;
  std::int64_t delivered_ = 0;
};

}  // namespace fasttts

#include "fasttts/data/detail/ring.hpp"
