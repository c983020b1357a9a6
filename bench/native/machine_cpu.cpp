#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "native/machine_cpu.cpp"
#include <benchmark/benchmark.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <chrono>

#include "native/machine.hpp"

HWY_BEFORE_NAMESPACE();
namespace bench::HWY_NAMESPACE {

float sum_floats(const float* values, std::int64_t count) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<float> floats;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(floats));
  constexpr int chains = 8;  // Enough to hide the latency of an addition.
  hn::Vec<decltype(floats)> sums[chains];
  for (auto& sum : sums) sum = hn::Zero(floats);
  std::int64_t i = 0;
  while (i + chains * lanes <= count) {
    for (auto& sum : sums) {
      sum = hn::Add(sum, hn::LoadU(floats, values + i));
      i += lanes;
    }
  }
  float total = 0;
  for (; i < count; ++i) total += values[i];
  for (const auto& sum : sums) total += hn::GetLane(hn::SumOfLanes(floats, sum));
  return total;
}

}  // namespace bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench {

HWY_EXPORT(sum_floats);

void sum(fasttts::HostView<const float, 1> values, fasttts::HostView<float, 1> total) {
  total(0) = HWY_DYNAMIC_DISPATCH(sum_floats)(values.data(), values.size());
}

Seconds seconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  return {taken.count(), taken.count()};
}

}  // namespace bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  benchmark::AddCustomContext("FastTTS", std::string("one thread, ") + fasttts::simd_target());
  benchmark::RunSpecifiedBenchmarks();
}
#endif
