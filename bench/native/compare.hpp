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

/// Times `work` in turn with its `peer`, so that both meet the same load on the machine. The
/// `counter` is the median of their ratios.
inline void time_against(benchmark::State& state, const std::function<void()>& work,
                         const std::function<void()>& peer, const char* counter) {
  std::vector<double> ratios;
  for ([[maybe_unused]] auto iteration : state) {
    const double theirs = seconds(peer);
    const double ours = seconds(work);
    state.SetIterationTime(ours);
    ratios.push_back(ours / theirs);
  }
  std::sort(ratios.begin(), ratios.end());
  state.counters[counter] = ratios[ratios.size() / 2];
}

/// The peer is one sum of the same `input` bytes.
template <class T>
void time_against_sum(benchmark::State& state, const std::function<void()>& work,
                      const fasttts::Array<T, 1, Space>& input) {
  const fasttts::View<const float, 1, Space> words(
      reinterpret_cast<const float*>(input.view().data()),
      {static_cast<std::int64_t>(input.view().size() * sizeof(T) / sizeof(float))});
  fasttts::Array<float, 1, Space> total({1});
  time_against(
      state, work, [&] { sum(words, total.view()); }, "x_sum");
}

inline void settings(benchmark::internal::Benchmark* benchmark) {
  benchmark->UseManualTime()->Iterations(200)->Unit(benchmark::kMicrosecond);
}

}  // namespace bench
