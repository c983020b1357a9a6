// What a reducer does to a bucket apart from sending it.
#pragma once

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"

namespace fasttts::detail {

/// to = from * weights[0] / weights[1], in float32. A weight of zero gives zeros, even from NaN: a
/// rank with no frames has a loss of 0 / 0. The views are contiguous, and may be the same.
template <class Space>
struct Rescaling {
  RealInput<1, Space> from;  ///< If absent, `constant` is written.
  RealOutput<1, Space> to;
  const float* weights = nullptr;  ///< If absent, values are only converted.
  float constant = 0;
};

void rescale(Cpu where, const Rescaling<Host>& job);
void rescale(Cuda where, const Rescaling<Device>& job);

template <class Where>
void fill_with(Where where, const RealOutput<1, SpaceOf<Where>>& to, float value) {
  rescale(where, {{}, to, nullptr, value});
}

template <class Space>
RealInput<1, Space> as_input(const RealOutput<1, Space>& view) {
  return view.visit([](auto typed) { return RealInput<1, Space>(typed); });
}

}  // namespace fasttts::detail
