// `./run test --full` also runs these under ThreadSanitizer, with nothing suppressed.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <ctime>
#include <fasttts/data/ring.hpp>
#include <future>
#include <set>

#include "support/backend.hpp"

namespace test {
namespace {

using fasttts::PrefetchRing;
using fasttts::RingTask;
using namespace std::chrono_literals;
using Ring = PrefetchRing<std::int64_t>;

bool count_up(std::int64_t& slot, const RingTask& task) {
  slot = task.index;
  return true;
}

/// Mostly nothing, so that threads meet while spinning, and sometimes enough to send one to sleep.
void dawdle(std::int64_t index) {
  if (index * 2654435761 % 257 == 0) std::this_thread::sleep_for(100us);
}

TEST_CASE("ring: under stress, every slot arrives whole and in order") {
  using Slot = std::array<std::int64_t, 16>;
  Random random(0);
  for (int round = 0; round < cases(30); ++round) {
    const int slots = random.integer(1, 12);
    const std::int64_t total = random.integer(0, 2000);
    PrefetchRing<Slot> ring(std::vector<Slot>(slots), random.integer(1, 8),
                            [&](Slot& slot, const RingTask& task) {
                              dawdle(task.index);
                              slot.fill(task.index);
                              if (task.index % 97 == 5) throw std::int64_t{task.index};
                              return task.index < total;
                            });

    // Leases end in any order, and a slot must not change while it is leased.
    std::vector<std::pair<PrefetchRing<Slot>::Lease, std::int64_t>> held;
    std::set<const Slot*> addresses;
    std::int64_t index = 0;
    int wrong = 0;
    for (;; ++index) {
      for (const int keep = random.integer(0, slots - 1); static_cast<int>(held.size()) > keep;
           held.pop_back()) {
        std::swap(held[random.integer(0, static_cast<int>(held.size()) - 1)], held.back());
        const auto& [lease, value] = held.back();
        wrong += std::count(lease->begin(), lease->end(), value) == 16 ? 0 : 1;
      }
      dawdle(index + 1);
      try {
        auto lease = ring.next();
        if (!lease) break;
        wrong += lease->front() == index && index % 97 != 5 ? 0 : 1;
        addresses.insert(lease.get());
        held.emplace_back(std::move(lease), index);
      } catch (std::int64_t thrown) {
        wrong += thrown == index ? 0 : 1;
      }
    }
    CHECK(wrong == 0);
    CHECK(index == total + (total % 97 == 5 ? 1 : 0));
    CHECK(static_cast<int>(addresses.size()) <= slots);
    CHECK_FALSE(ring.next());
  }
}

TEST_CASE("ring: producers work at the same time") {
  std::promise<void> second_began;
  Ring ring({0, 0}, 2, [&](std::int64_t& slot, const RingTask& task) {
    if (task.index == 0) second_began.get_future().wait();
    if (task.index == 1) second_began.set_value();
    slot = task.producer;
    return true;
  });
  CHECK(*ring.next() == 0);
  CHECK(*ring.next() == 1);
}

TEST_CASE("ring: an idle one uses no CPU, and each side's wait is counted") {
  const auto processor_seconds = [] { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; };
  std::promise<void> go;
  const std::shared_future<void> gone = go.get_future();
  Ring ring({0}, 4, [&](std::int64_t& slot, const RingTask& task) {
    gone.wait();
    return count_up(slot, task);
  });
  const double before = processor_seconds();
  CHECK_FALSE(ring.wait_for(300ms));
  CHECK(processor_seconds() - before < 0.03);
  CHECK(ring.waits().consumer_seconds >= 0.29);

  go.set_value();
  for (int index = 0; index < 4; ++index) CHECK(*ring.next() == index);
  CHECK(ring.waits().producer_seconds >= 0.29);
}

TEST_CASE("ring: closing wakes a waiting consumer, and cancels a long task") {
  Ring ring({0, 0}, 2, [](std::int64_t&, const RingTask& task) {
    while (!task.is_cancelled()) std::this_thread::sleep_for(1ms);
    return true;
  });
  std::future<bool> got = std::async(std::launch::async, [&] { return ring.next() != nullptr; });
  CHECK(got.wait_for(20ms) == std::future_status::timeout);
  ring.close();
  CHECK_FALSE(got.get());
}

TEST_CASE("ring: it can be destroyed at any moment") {
  for (int round = 0; round < cases(300); ++round) {
    Ring ring(std::vector<std::int64_t>(1 + round % 5), 1 + round % 3, count_up);
    for (int index = 0; index < round % 7; ++index) CHECK(*ring.next() == index);
  }
}

TEST_CASE("ring: what would hang is an error") {
  CHECK_ERROR(Ring({}, 1, count_up), "the number of slots is 0");
  CHECK_ERROR(Ring({0}, 0, count_up), "producers is 0");
  Ring ring({0}, 1, count_up);
  const Ring::Lease only = ring.next();
  CHECK_ERROR(ring.next(), "all 1 slots are leased");
}

}  // namespace
}  // namespace test
