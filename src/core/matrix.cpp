// Converts matrices a vector at a time, or through transposed squares if their layouts differ.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/matrix.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstdlib>

#include "core/matrix.hpp"
#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

template <class From, class To>
void convert_rows(HostView<const From, 2> from, HostView<To, 2> to) {
  const std::int64_t columns = from.extent(1);
  for (std::int64_t row = 0; row < from.extent(0); ++row) {
    const From* source = from.address(row, 0);
    To* target = to.address(row, 0);
    if (from.stride(1) == 1 && to.stride(1) == 1 && columns >= lanes) {
      // The last vector overlaps the one before it.
      for (std::int64_t i = 0; i < columns - lanes; i += lanes)
        store_floats(load_floats(source + i), target + i);
      store_floats(load_floats(source + columns - lanes), target + columns - lanes);
    } else {
      for (std::int64_t i = 0; i < columns; i += lanes) {
        const Vector values = load_floats(source + i * from.stride(1), from.stride(1), columns - i);
        store_floats(values, target + i * to.stride(1), to.stride(1), columns - i);
      }
    }
  }
}

/// For columns that are contiguous in `from`, and rows that are in `to`.
template <class From, class To>
void convert_squares(HostView<const From, 2> from, HostView<To, 2> to) {
  const auto [rows, columns] = from.shape();
  for (std::int64_t top = 0; top < rows; top += lanes) {
    for (std::int64_t left = 0; left < columns; left += lanes) {
      // The last squares overlap those before them.
      const std::int64_t row = std::min(top, rows - lanes);
      const std::int64_t column = std::min(left, columns - lanes);
      Vector square[lanes];
#pragma GCC unroll 16
      for (int i = 0; i < lanes; ++i) square[i] = load_floats(from.address(row, column + i));
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < lanes; ++i) store_floats(square[i], to.address(row + i, column));
    }
  }
}

template <class From, class To>
void convert_typed(HostView<const From, 2> from, HostView<To, 2> to) {
  const bool is_transposed = from.stride(0) == 1 && from.stride(1) != 1 && to.stride(1) == 1;
  if (is_transposed && from.extent(0) >= lanes && from.extent(1) >= lanes)
    return convert_squares(from, to);
  convert_rows(from, to);
}

void convert_any(const RealInput<2, Host>& from, const RealOutput<2, Host>& to) {
  from.visit([&](auto source) { to.visit([&](auto target) { convert_typed(source, target); }); });
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fasttts::detail {

namespace {

/// Whether it is better to walk down the columns.
bool is_column_major(const RealOutput<2, Host>& matrix) {
  if (matrix.extent(0) == 1 || matrix.extent(1) == 1) return matrix.extent(1) == 1;
  return std::abs(matrix.stride(0)) < std::abs(matrix.stride(1));
}

}  // namespace

HWY_EXPORT(convert_any);

void convert(const RealInput<2, Host>& from, const RealOutput<2, Host>& to) {
  if (from.extent(0) == 0 || from.extent(1) == 0) return;
  const auto target = corner(to, from.extent(0), from.extent(1));
  const int other = is_column_major(target) ? 1 : 0;
  HWY_DYNAMIC_DISPATCH(convert_any)(from.transposed(0, other), target.transposed(0, other));
}

void fill(const RealOutput<2, Host>& matrix, float value) {
  if (matrix.extent(0) == 0 || matrix.extent(1) == 0) return;
  matrix.transposed(0, is_column_major(matrix) ? 1 : 0).visit([value](auto rows) {
    const std::remove_pointer_t<decltype(rows.data())> element(value);
    for (std::int64_t row = 0; row < rows.extent(0); ++row) {
      if (rows.stride(1) == 1) {
        std::fill_n(rows.address(row, 0), rows.extent(1), element);
      } else {
        for (std::int64_t column = 0; column < rows.extent(1); ++column)
          rows(row, column) = element;
      }
    }
  });
}

}  // namespace fasttts::detail
#endif
