// Moves matrices between the caller's types and strides and a kernel's float scratch, so that the
// CPU kernels need to know only one of each.
#pragma once

#include <cstdint>

#include "fasttts/core/any_view.hpp"

namespace fasttts::detail {

using Matrix = HostView<float, 2>;

/// The first `rows` and `columns`.
template <class AnyMatrix>
AnyMatrix corner(const AnyMatrix& matrix, std::int64_t rows, std::int64_t columns) {
  return matrix.sliced(0, 0, rows).sliced(1, 0, columns);
}

/// Copies all of `from` to the corner of `to`.
void convert(const RealInput<2, Host>& from, const RealOutput<2, Host>& to);

void fill(const RealOutput<2, Host>& matrix, float value);

/// Zeroes all but the corner.
inline void pad(const RealOutput<2, Host>& matrix, std::int64_t rows, std::int64_t columns) {
  fill(matrix.sliced(0, 0, rows).sliced(1, columns, matrix.extent(1)), 0);
  fill(matrix.sliced(0, rows, matrix.extent(0)), 0);
}

}  // namespace fasttts::detail
