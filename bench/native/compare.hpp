#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "native/machine.hpp"
#include "support/tensor.hpp"

namespace bench {

/// A host tensor and a copy of it, with the same strides, in the memory of the processor under
/// test.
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

inline double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// Times `work` in turn with its `peer`, so that both meet the same load on the machine. The
/// `counter` is the median of their ratios. On a GPU those are of the device's times, and the
/// host's times are two more counters.
inline void time_against(benchmark::State& state, const std::function<void()>& work,
                         const std::function<void()>& peer, const char* counter) {
  std::vector<double> ratios;
  std::vector<double> host;
  std::vector<double> peer_host;
  for ([[maybe_unused]] auto iteration : state) {
    const Seconds theirs = seconds(peer);
    const Seconds ours = seconds(work);
    state.SetIterationTime(ours.work);
    ratios.push_back(ours.work / theirs.work);
    host.push_back(ours.host);
    peer_host.push_back(theirs.host);
  }
  state.counters[counter] = median(ratios);
  if constexpr (std::is_same_v<Space, fasttts::Device>) {
    state.counters["host_us"] = 1e6 * median(host);
    state.counters["peer_host_us"] = 1e6 * median(peer_host);
  }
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
