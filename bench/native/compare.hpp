#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "native/machine.hpp"
#include "support/tensor.hpp"

namespace bench {

/// A host tensor and its twin, with the same strides, in the memory of the processor under test.
template <class T, int Rank>
struct Buffer {
  test::Tensor<T, Rank> host;
  fasttts::Array<T, 1, Space> memory;

  explicit Buffer(const test::Shape<Rank>& shape, test::Layout layout = test::Layout::dense)
      : host(shape, layout), memory(host.memory().shape()) {}

  fasttts::View<T, Rank, Space> view() { return host.view_in(memory.view()); }
  void upload() { fasttts::copy(where, host.memory(), memory.view()); }
  void download() {
    fasttts::copy(where, memory.view(), host.memory());
    fasttts::synchronize(where);
  }
};

/// A wrong result ends the program: it must never be timed.
inline void require(bool correct) {
  if (!correct) throw std::runtime_error("the result differs from the reference");
}

/// Times `work` in turn with one sum of the same `input` bytes, so that both meet the same load on
/// the machine. The counter "x_sum" is the median of their ratios.
template <class T>
void time_against_sum(benchmark::State& state, const std::function<void()>& work,
                      const fasttts::Array<T, 1, Space>& input) {
  const fasttts::View<const float, 1, Space> words(
      reinterpret_cast<const float*>(input.view().data()),
      {static_cast<std::int64_t>(input.view().size() * sizeof(T) / sizeof(float))});
  fasttts::Array<float, 1, Space> total({1});
  std::vector<double> ratios;
  for ([[maybe_unused]] auto iteration : state) {
    const double peer = seconds([&] { sum(words, total.view()); });
    const double ours = seconds(work);
    state.SetIterationTime(ours);
    ratios.push_back(ours / peer);
  }
  std::sort(ratios.begin(), ratios.end());
  state.counters["x_sum"] = ratios[ratios.size() / 2];
}

inline void settings(benchmark::internal::Benchmark* benchmark) {
  benchmark->UseManualTime()->Iterations(200)->Unit(benchmark::kMicrosecond);
}

}  // namespace bench
