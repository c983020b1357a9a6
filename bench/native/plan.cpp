// Planning a corpus and drawing a whole epoch from it, against sorting its lengths.
#include <fasttts/data/plan.hpp>

#include "native/compare.hpp"
#include "support/lengths.hpp"

namespace bench {
namespace {

void plan(benchmark::State& state) {
  const std::vector<std::int64_t> lengths = test::speech_lengths(static_cast<int>(state.range(0)));
  const auto work = [&] {
    const fasttts::BatchPlan made(lengths, {}, {200 * 22050, 0, 8});
    std::int64_t rows = 0;
    for (std::int64_t index = 0; index < 8 * made.steps(); ++index)
      rows += made.batch({}, index / 8, static_cast<int>(index % 8)).shape.clips;
    require(rows == state.range(0));
  };
  const auto sort = [&] {
    std::vector<std::int64_t> copy = lengths;
    std::sort(copy.begin(), copy.end());
    benchmark::DoNotOptimize(copy);
  };
  time_against(state, work, sort, "x_sort");
}

BENCHMARK(plan)
    ->RangeMultiplier(10)
    ->Range(100000, 10000000)
    ->UseManualTime()
    ->Iterations(3)
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace bench
