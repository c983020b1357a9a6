// How the caller's matrices reach scratch memory, in the form that products want.
#pragma once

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

}  // namespace fasttts::detail
