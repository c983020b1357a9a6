// Weight norm on a CPU. It chooses a SIMD target, and shares each tensor's rows among threads.
#pragma once

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/weight_norm-inl.hpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/thread_pool.hpp"
#include "layers/lists.hpp"
#include "layers/weight_norm-inl.hpp"

namespace fasttts::detail::lists {

HWY_EXPORT(normalize_rows);
HWY_EXPORT(normalize_rows_backward);

/// A thread takes about this many elements at a time.
inline constexpr std::int64_t share_size = 1 << 15;

template <class Function, class Tensors>
void share_rows(Cpu where, Function function, const Tensors& tensors) {
  const std::int64_t rows = tensors.v.extent(0);
  const std::int64_t each = ceil_div(share_size, std::max<std::int64_t>(tensors.v.extent(1), 1));
  const std::int64_t count = ceil_div(rows, each);
  parallel_for(worker_count(where, count), count, [&](std::int64_t share, int /*worker*/) {
    function(tensors, share * each, std::min(rows, (share + 1) * each));
  });
}

inline void run_one(Cpu where, WeightNormTensors<Host> each) {
  if (each.g.data() == nullptr) join_rows(each.v.shape(), share_size, each.v, each.weight);
  share_rows(where, HWY_DYNAMIC_DISPATCH(normalize_rows), each);
}

inline void run_one(Cpu where, const WeightNormBackwardTensors<Host>& each) {
  if (each.g.data() != nullptr) {
    share_rows(where, HWY_DYNAMIC_DISPATCH(normalize_rows_backward), each);
  } else if (each.grad_v.data() != nullptr) {
    run_one(where, WeightNormTensors<Host>{each.grad_weight, {}, each.grad_v});
  }
}

template <class Tensors>
void run_weight_norm(const char* /*operation*/, Cpu where, const std::vector<Tensors>& tensors) {
  for (const Tensors& each : tensors) run_one(where, each);
}

}  // namespace fasttts::detail::lists
