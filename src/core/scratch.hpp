#pragma once

#include <cstddef>
#include <cstdint>

#include "fasttts/core/detail/carver.hpp"

namespace fasttts::detail {

/// The widest vector that any target uses, in floats. Workspaces are sized for it, so that their
/// size does not depend on the machine.
inline constexpr int max_lanes = 16;

/// Rows that hold whole vectors, an odd number of cache lines apart so that a column does not fall
/// in one cache set.
inline HostView<float, 2> take_matrix(Carver& carver, std::int64_t rows, std::int64_t columns) {
  const std::int64_t pitch = round_up(columns, max_lanes) | max_lanes;
  return {carver.take<float>(rows * pitch), {rows, pitch}};
}

/// One worker's share of a workspace is a `Scratch`, whose constructor takes its arrays from a
/// `Carver` given the same `sizes`.
template <class Scratch, class Sizes>
std::int64_t scratch_bytes(const Sizes& sizes) {
  Carver measure;
  [[maybe_unused]] const Scratch dry_run(measure, sizes);
  return measure.bytes();
}

template <class Scratch, class Sizes>
Scratch scratch_of(int worker, std::byte* workspace, const Sizes& sizes) {
  Carver carver(workspace + worker * scratch_bytes<Scratch>(sizes));
  return Scratch(carver, sizes);
}

}  // namespace fasttts::detail
