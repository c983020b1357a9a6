#include "attention/recurrence_batch.hpp"

#ifdef FASTTTS_TEST_EMULATOR
#include "support/counts.hpp"
#endif

namespace test {
namespace {

using fasttts::BFloat16;
using fasttts::Float16;
using reference::Mask;

template <class T = float>
void run(const RecurrenceCase& sizes) {
  RecurrenceBatch<T> batch(sizes);
  batch.run();
  batch.expect();
}

TEST_CASE("recurrence: a cell alone, with several tiles of items, units and depth") {
  run({3, 19, 72, false, Mask::dropout});
  run({2, 50, 5, true, Mask::zoneout});
  run({1, 1, 1});
  run<Float16>({3, 19, 24, false, Mask::zoneout});
  run<Float16>({2, 2, 136, true});
  run<BFloat16>({3, 9, 40, true, Mask::dropout});
}

TEST_CASE("recurrence: with attention, over a ragged batch whose padding is NaN") {
  run({4, 3, 24, false, Mask::dropout, 21, 16, 40});
  run({3, 17, 7, true, Mask::none, 5, 3, 6});
  run<Float16>({4, 2, 16, true, Mask::zoneout, 19, 8, 24});
  run<BFloat16>({3, 2, 16, false, Mask::none, 7, 8, 8});
}

TEST_CASE("recurrence: random sizes and layouts") {
  Random random(3);
  for (int i = 0; i < cases(5); ++i) {
    CAPTURE(i);
    const RecurrenceCase sizes{random.integer(1, 4),
                               random.integer(1, 4),
                               random.integer(1, 40),
                               i % 2 == 1,
                               Mask(i % 3),
                               random.integer(1, 20),
                               random.integer(1, 20),
                               random.integer(1, 20),
                               layouts[i % std::size(layouts)]};
    (i % 4 == 3 ? run<Float16> : run<float>)(sizes);
  }
}

TEST_CASE("recurrence: sizes beyond the limits are named") {
  CHECK_ERROR(run({0, 2, 4}), "the number of steps is 0");
  CHECK_ERROR(run({2, 0, 4}), "the batch size is 0");
}

#ifdef FASTTTS_TEST_EMULATOR
template <class T>
std::vector<emulator::LaunchReport> launches_for(const RecurrenceCase& sizes) {
  std::vector<emulator::LaunchReport> all;
  RecurrenceBatch<T>(sizes).run([&](const auto& call) { all = launches_of(call); });
  return all;
}

TEST_CASE("recurrence: a step with attention is nine launches" * doctest::test_suite("counts")) {
  CHECK(launches_for<float>({3, 2, 8, false, Mask::none, 257, 8, 8}).size() == 5 + 3 * 9);
}

template <class T>
void check_traffic(const char* product) {
  constexpr int units = 256;
  const auto all = launches_for<T>({2, 16, units, false, Mask::dropout});
  REQUIRE(all.size() == 2 + 2 * 2);
  // Each pass's second step has a product. A block reads 16 items and 16 columns of the depth.
  const double floor = 2 * 4 * units * units * sizeof(T);
  for (const auto& launch : {all[2], all[5]}) {
    const double traffic = static_cast<double>(launch.global_bytes()) / floor;
    MESSAGE(launch.kernel, ": traffic is ", traffic, " times that of its factors");
    CHECK(ran(launch, product));
    CHECK(launch.nvtx_range.rfind("fasttts::recurrence", 0) == 0);
    CHECK(launch.conflicts_in("") == 0);
    CHECK(traffic <= 1.6);
  }
}

TEST_CASE("recurrence: aligned rows take vector loads, or tensor cores" *
          doctest::test_suite("counts")) {
  check_traffic<float>("FloatProduct<true>");
  check_traffic<Float16>("TensorProduct");
  if (emulator::model().architecture >= 80) check_traffic<BFloat16>("TensorProduct");
}
#endif

}  // namespace
}  // namespace test
