// Loads and stores of single elements of any real type, and sums across a block's warps.
#pragma once

#include "core/lengths.cuh"
#include "core/runs.cuh"
#include "fasttts/attention/detail/location.hpp"

namespace fasttts::detail::location {

using Problem = LocationProblem<Device>;

FASTTTS_DEVICE int length_of_item(const Problem& problem, std::int64_t item) {
  return usable_length(length_of(problem.lengths, item, problem.tokens), problem.tokens);
}

/// Returns the element as a float, or zero if it is not `wanted`.
template <int Rank, class... Indices>
FASTTTS_DEVICE float load_real(bool wanted, const RealInput<Rank, Device>& view,
                               Indices... indices) {
  if (!wanted) return 0;
  return view.visit(
      [=](auto typed) { return simt::to_float(simt::load(typed.address(indices...))); });
}

/// Does nothing if the view is absent.
template <int Rank, class... Indices>
FASTTTS_DEVICE void store_real(float value, bool adds, const RealOutput<Rank, Device>& view,
                               Indices... indices) {
  if (view.data() == nullptr) return;
  view.visit([=](auto typed) {
    auto* cell = typed.address(indices...);
    const float sum = adds ? simt::to_float(simt::load(cell)) + value : value;
    simt::store(cell, simt::from_float<std::remove_pointer_t<decltype(cell)>>(sum));
  });
}

/// A gradient that is written in runs: `after` becomes `before` plus this step's gradient.
struct Accumulator {
  RealOutput<3, Device> after;
  RealInput<3, Device> before;

  static Accumulator of(const RealOutput<3, Device>& view, bool adds) {
    const auto as_input = [](auto typed) { return RealInput<3, Device>(typed); };
    return {view, adds ? view.visit(as_input) : RealInput<3, Device>()};
  }

  constexpr bool adds() const { return before.data() != nullptr; }

  template <int size>
  FASTTTS_DEVICE void load(Run run, float (&values)[size]) const {
    load_run(before, run.only_if(adds()), values);
  }
};

/// Adds up each lane's values over the block's warps, in a fixed order, for warp 0. It uses a float
/// for each thread at the start of shared memory.
FASTTTS_DEVICE float sum_over_warps(float value) {
  auto* values = reinterpret_cast<float*>(simt::shared_memory());
  simt::store(values + simt::thread_index(), value);
  simt::sync_block();
  if (simt::thread_index() >= simt::warp_size) return 0;
  for (int i = simt::lane_index() + simt::warp_size; i < simt::block_size(); i += simt::warp_size)
    value += simt::load(values + i);
  return value;
}

}  // namespace fasttts::detail::location
