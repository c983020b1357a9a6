// How the caller's matrices reach scratch memory, in the form that products want.
#pragma once

#include <type_traits>

#include "core/matrix.hpp"
#include "core/scratch.hpp"

namespace fasttts::detail {

/// Rows that products use are padded with zeros to whole panels.
constexpr int padded_columns(int columns) { return round_up(columns, 2 * max_lanes); }

/// Copies `from` into `room` as floats, and returns the part of `room` that has the copy.
inline Matrix pack_matrix(const RealInput<2, Host>& from, Matrix room) {
  convert(from, room);
  return corner(room, from.extent(0), from.extent(1));
}

/// The same, with zeros after each row, up to whole panels.
inline Matrix pack_panels(const RealInput<2, Host>& from, Matrix room) {
  const auto columns = static_cast<int>(from.extent(1));
  fill(corner(room, from.extent(0), padded_columns(columns))
           .sliced(1, columns, padded_columns(columns)),
       0);
  return pack_matrix(from, room);
}

using ConstMatrix = HostView<const float, 2>;

/// The caller's own memory if products can use it as it is, and otherwise an empty view. It must be
/// dense floats in whole panels, since rows that are far apart would share a few cache sets.
template <class Float, class AnyMatrix>
HostView<Float, 2> in_place(const AnyMatrix& matrix) {
  const std::int64_t columns = matrix.extent(1);
  if (matrix.stride(1) != 1 || matrix.stride(0) != columns || columns % padded_columns(1) != 0)
    return {};
  return matrix.visit([](auto typed) -> HostView<Float, 2> {
    if constexpr (std::is_same_v<decltype(typed), HostView<Float, 2>>) return typed;
    return {};
  });
}

/// `from` itself if it can be used in place, and otherwise its copy in `room`.
inline ConstMatrix in_place_or_packed(const RealInput<2, Host>& from, Matrix room) {
  const ConstMatrix own = in_place<const float>(from);
  return own.data() != nullptr ? own : ConstMatrix(pack_matrix(from, room));
}

}  // namespace fasttts::detail
