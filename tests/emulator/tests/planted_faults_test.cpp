// Kernels with one mistake each. The emulator must catch every one.
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <set>

#include "emulator/emulator.hpp"
#include "simt/kernel.hpp"

namespace test {
namespace {

using simt::load;
using simt::store;
using simt::thread_index;

/// One block of 64 threads, with 64 floats of global memory and 64 of shared.
template <class Body>
std::vector<float> run(Body body, int blocks = 1) {
  return run_kernel(body, {blocks, 64, 256}, std::vector<float>(64, 1));
}

/// Each thread writes its own word, and after `between` reads that of thread `index ^ flip`.
template <class Between>
void write_then_read(int flip, Between between) {
  run([=](float*) {
    store(shared<float>() + thread_index(), 1);
    between();
    load(shared<float>() + (thread_index() ^ flip));
  });
}

TEST_CASE("emulator: catches a race, whatever the order") {
  for (int seed = 1; seed < 9; ++seed) {
    emulator::seed(seed);
    CHECK_NOTHROW(write_then_read(32, [] { simt::sync_block(); }));
    CHECK_NOTHROW(write_then_read(1, [] { simt::sync_warp(); }));
    CHECK_ERROR(write_then_read(32, [] {}), "race");
    CHECK_ERROR(write_then_read(32, [] { simt::sync_warp(); }), "race");
    CHECK_ERROR(write_then_read(1, [] { simt::shuffle_up(0); }), "race");

    const auto overwrite_too_soon = [](float*) {
      load(shared<float>());
      simt::sync_warp();
      if (thread_index() == 0) store(shared<float>(), 1);
    };
    CHECK_ERROR(run(overwrite_too_soon), "race");
  }
}

TEST_CASE("emulator: catches blocks that talk to each other") {
  CHECK_ERROR(run([](float* data) { store(data + thread_index(), 2); }, 2),
              "race with another block");
}

TEST_CASE("emulator: catches an overrun") {
  CHECK_ERROR(run([](float* data) { load(data + thread_index() + 1); }), "out of bounds");
  CHECK_ERROR(run([](float* data) { store(data + thread_index() - 1, 0); }), "out of bounds");
  CHECK_ERROR(run([](float*) { load(shared<float>() + thread_index() + 1); }),
              "in 256 shared bytes");
  const float* freed = fasttts::Array<float, 1, Space>({4}).view().data();
  CHECK_ERROR(run([=](float*) { load(freed); }), "freed memory");
}

TEST_CASE("emulator: catches a divergent barrier or shuffle") {
  const auto some_skip = [](int from, auto meeting) {
    run([=](float*) {
      if (thread_index() < from) meeting();
    });
  };
  CHECK_ERROR(some_skip(32, [] { simt::sync_block(); }), "divergent");
  CHECK_ERROR(some_skip(32, [] { simt::sync_roles(); }), "divergent");
  CHECK_ERROR(some_skip(16, [] { simt::shuffle_up(0); }), "divergent");
  const auto two_barriers = [](float*) {
    if (thread_index() < 32) simt::sync_block();
    if (thread_index() >= 32) simt::sync_block();
  };
  CHECK_ERROR(run(two_barriers), "divergent");
  CHECK_ERROR(run_kernel([](int*) { simt::shuffle_up(0); }, {1, 16}, std::vector{0}), "32 lanes");
}

TEST_CASE("emulator: catches a misaligned load, and says where") {
  CHECK_ERROR(run([](float* data) { load(simt::as_pack<4>(data + 2)); }), "misaligned 16-byte");
  CHECK_ERROR(run([](float* data) { load(simt::as_pack<2>(data + 1)); }),
              "planted_faults_test.cpp:");
}

TEST_CASE("emulator: catches a kernel given a host pointer") {
  const float on_host = 0;
  CHECK_ERROR(run([pointer = &on_host](float*) { load(pointer); }), "host pointer");
}

TEST_CASE("emulator: the host dies if it touches device memory") {
  fasttts::Array<int, 1, Space> array({1});
  const pid_t child = fork();
  if (child == 0) {
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    *static_cast<volatile int*>(array.view().data()) = 1;
    _exit(0);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status != 0);
}

TEST_CASE("emulator: shared and fresh memory are poisoned") {
  const auto leave_then_look = [](float* data) {
    const int own = simt::block_index() * 32 + thread_index();
    if (thread_index() < 32) store(data + own, load(shared<float>() + thread_index()));
    store(shared<float>() + thread_index(), 0);
  };
  for (const float value : run(leave_then_look, 2)) CHECK(std::isnan(value));

  const fasttts::Array<float, 1, Space> fresh({1});
  const float* cell = fresh.view().data();
  CHECK(std::isnan(run([=](float* data) { store(data + thread_index(), load(cell)); })[0]));
}

TEST_CASE("emulator: an asynchronous copy lands only at its wait") {
  const auto read_too_soon = [](float* data) {
    simt::copy_async(shared<float>() + thread_index(), data + thread_index());
    store(data + thread_index(), load(shared<float>() + thread_index()));
    simt::wait_for_copies();
  };
  CHECK(std::isnan(run(read_too_soon)[0]) == (emulator::model().architecture >= 80));

  const auto barrier_before_wait = [](float* data) {
    simt::copy_async(shared<float>() + thread_index(), data + thread_index());
    simt::sync_block();
    simt::wait_for_copies();
    load(shared<float>() + (thread_index() ^ 1));
  };
  if (emulator::model().architecture >= 80) CHECK_ERROR(run(barrier_before_wait), "race");
}

TEST_CASE("emulator: the seed decides the order of blocks and threads") {
  const auto order_with = [](int seed) {
    std::vector<int> order;
    emulator::seed(seed);
    run([log = &order](float*) { log->push_back(simt::block_index() * 64 + thread_index()); }, 4);
    return order;
  };
  CHECK(order_with(1) == order_with(1));
  std::set<int> first_blocks;
  std::set<int> first_warps;
  std::set<int> first_lanes;
  for (int seed = 1; seed < 30; ++seed) {
    const int first = order_with(seed)[0];
    first_blocks.insert(first / 64);
    first_warps.insert(first % 64 / 32);
    first_lanes.insert(first % 32);
  }
  CHECK(first_blocks.size() > 1);
  CHECK(first_warps.size() > 1);
  CHECK(first_lanes.size() > 1);
}

}  // namespace
}  // namespace test
