// Runs a launch with one fiber for each thread of a block. Blocks, warps and lanes take turns in a
// shuffled order, and each warp runs as far ahead of the others as the barriers allow.
#include <algorithm>
#include <numeric>
#include <random>

#include "emulator/emulator.hpp"
#include "emulator/fault.hpp"
#include "emulator/fiber.hpp"
#include "emulator/grid.hpp"

namespace emulator {
namespace {

std::minstd_rand order_source;
Clock race_clock;
Grid* grid = nullptr;
const Launch* launch = nullptr;
std::string first_fault;

/// Thrown in each suspended thread after a fault, to empty its stack.
struct Abandon {};

struct Thread {
  Meeting waits_at = Meeting::exit;
  Site site{};
  std::uint32_t offered = 0;
  std::uint32_t received = 0;
  int source = 0;
  void* operands = nullptr;
  void (*execute)(const WarpOperands&) = nullptr;
  Fiber fiber{[this] { run_kernel(); }};

  void run_kernel() {
    try {
      launch->body();
      if (!grid->copies[grid->position.thread].empty()) fault("exit with a copy still in flight");
    } catch (const Fault& caught) {
      first_fault = caught.what() + (" (thread " + std::to_string(grid->position.thread) + ")");
    } catch (const Abandon&) {
      // The fault is another thread's.
    }
    waits_at = Meeting::exit;
    site = {"its exit", 0};
    fiber.suspend();
  }

  bool meets(const Thread& other) const { return waits_at == other.waits_at && site == other.site; }
  std::string place() const { return waits_at == Meeting::exit ? "its exit" : site.text(); }
};

Thread& thread(int index) {
  static std::array<Thread*, 1024> threads{};
  if (threads[index] == nullptr) threads[index] = new Thread;
  return *threads[index];
}

std::vector<int> shuffled(int count) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), order_source);
  return order;
}

void resume(int index) {
  grid->position.thread = index;
  thread(index).fiber.resume();
}

[[noreturn]] void diverged(int one, int other) {
  fault("divergent barrier or shuffle: thread ", one, " is at ", thread(one).place(),
        ", and thread ", other, " is at ", thread(other).place());
}

/// Runs a warp until it reaches a block barrier or exits.
void run_warp(int warp) {
  const int first = 32 * warp;
  const int lanes = std::min(32, grid->position.threads - first);
  std::vector<int> order = shuffled(lanes);
  for (;; std::reverse(order.begin(), order.end())) {
    for (const int lane : order) {
      resume(first + lane);
      if (!first_fault.empty()) fault(first_fault);
    }
    if (grid->traffic) grid->traffic->flush();

    for (int lane = 1; lane < lanes; ++lane) {
      if (!thread(first + lane).meets(thread(first))) diverged(first, first + lane);
    }
    const Meeting kind = thread(first).waits_at;
    if (kind != Meeting::shuffle && kind != Meeting::matrix && kind != Meeting::sync_warp) return;
    if (lanes < 32) fault(thread(first).place(), ": needs 32 lanes, but the warp has ", lanes);
    if (kind == Meeting::sync_warp) race_clock.sync_warp(warp);
    WarpOperands operands{};
    for (int lane = 0; lane < lanes; ++lane) {
      Thread& own = thread(first + lane);
      own.received = thread(first + own.source).offered;
      operands[lane] = own.operands;
    }
    if (kind == Meeting::matrix) thread(first).execute(operands);
  }
}

void run_block() {
  const int threads = grid->position.threads;
  race_clock.begin_block();
  poison(grid->shared.bytes.data(), grid->shared.bytes.size());
  grid->shared.history.reset();
  do {
    for (const int warp : shuffled((threads + 31) / 32)) run_warp(warp);

    const Thread& leader = thread(0);
    std::uint32_t votes = 0;
    for (int index = 0; index < threads; ++index) {
      const bool by_role =
          leader.waits_at == Meeting::sync_roles && thread(index).waits_at == Meeting::sync_roles;
      if (!by_role && !thread(index).meets(leader)) diverged(0, index);
      votes |= thread(index).offered;
    }
    for (int index = 0; index < threads; ++index) thread(index).received = votes;
    race_clock.sync_block();
  } while (thread(0).waits_at != Meeting::exit);
}

}  // namespace

void seed(std::uint32_t value) { order_source.seed(value); }

Grid& running_grid() {
  if (grid == nullptr) fault("device code was called outside a kernel");
  return *grid;
}

const Position& position() { return running_grid().position; }

std::uint32_t meet(Meeting kind, Site site, std::uint32_t value, int source) {
  Thread& self = thread(position().thread);
  self.waits_at = kind;
  self.site = site;
  self.offered = value;
  self.source = source;
  self.fiber.suspend();
  if (!first_fault.empty()) throw Abandon{};
  return self.received;
}

void meet(Site site, void* operands, void (*execute)(const WarpOperands&)) {
  Thread& self = thread(position().thread);
  self.operands = operands;
  self.execute = execute;
  meet(Meeting::matrix, site);
}

void run_grid(const Launch& queued, int device, LaunchReport* report) {
  const auto threads = static_cast<int>(queued.threads);
  const auto blocks = static_cast<int>(queued.blocks);
  Grid running{device,       {0, threads, 0, blocks},
               race_clock,   Allocation(shared_window(), queued.shared_bytes, device),
               std::nullopt, std::vector<std::vector<PendingCopy>>(threads)};
  if (report != nullptr) running.traffic.emplace(*report);
  grid = &running;
  launch = &queued;
  first_fault.clear();
  race_clock.begin_launch();
  try {
    for (const int block : shuffled(blocks)) {
      running.position.block = block;
      run_block();
    }
  } catch (const Fault& caught) {
    first_fault = caught.what();
  }
  for (int index = 0; index < threads; ++index) {
    if (thread(index).waits_at != Meeting::exit) resume(index);
  }
  grid = nullptr;
  launch = nullptr;
  if (!first_fault.empty()) fault("block ", running.position.block, ": ", first_fault);
}

}  // namespace emulator
