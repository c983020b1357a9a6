// What a benchmark needs from the processor that it runs on: one CPU thread, or a GPU.
#pragma once

#include <fasttts/core.hpp>
#include <functional>
#include <string>

namespace bench {

#ifdef FASTTTS_BENCH_CUDA
using Where = fasttts::Cuda;
inline constexpr Where where{};
#else
using Where = fasttts::Cpu;
inline constexpr Where where{1};
#endif
using Space = fasttts::SpaceOf<Where>;

struct Seconds {
  double work;  ///< On a GPU this is between two events, starting with a cold L2 cache.
  double host;  ///< Until the call returns.
};

Seconds seconds(const std::function<void()>& work);

/// Sums the values as fast as this processor can. It is the cost of reading them once.
void sum(fasttts::View<const float, 1, Space> values, fasttts::View<float, 1, Space> total);

}  // namespace bench
