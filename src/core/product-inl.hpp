// Matrix products. Included once for each SIMD target.
#if defined(FASTTTS_CORE_PRODUCT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_CORE_PRODUCT_INL
#undef FASTTTS_CORE_PRODUCT_INL
#else
#define FASTTTS_CORE_PRODUCT_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "core/lookahead.hpp"
#include "core/matrix.hpp"
#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// A block of the result is as many vectors as leave registers for the factors.
inline constexpr int block_rows = lanes >= 8 ? lanes * 3 / 4 : lanes;
inline constexpr int panel_width = 2 * lanes;

/// What a product does to its result.
enum class Product { sets, adds };

/// result[rows, panel_width] = left[rows, depth] * panel[depth, panel_width]. The panel's rows are
/// `pitch` apart, and those of the result are contiguous.
template <int rows = block_rows>
HWY_INLINE void multiply_block(HostView<const float, 2> left, const float* panel,
                               std::int64_t depth, Matrix result, std::int64_t pitch = panel_width,
                               Product product = Product::sets) {
  Vector sums[rows][2];
#pragma GCC unroll 12
  for (int row = 0; row < rows; ++row) {
    sums[row][0] = product == Product::adds ? load_floats(result.address(row, 0)) : splat(0);
    sums[row][1] =
        product == Product::adds ? load_floats(result.address(row, 0) + lanes) : splat(0);
  }
  const float* column = left.data();
  for (std::int64_t k = 0; k < depth; ++k, panel += pitch, column += left.stride(1)) {
    const Vector low = load_floats(panel);
    const Vector high = load_floats(panel + lanes);
#pragma GCC unroll 12
    for (int row = 0; row < rows; ++row) {
      const Vector factor = splat(column[row * left.stride(0)]);
      sums[row][0] = hn::MulAdd(factor, low, sums[row][0]);
      sums[row][1] = hn::MulAdd(factor, high, sums[row][1]);
    }
  }
#pragma GCC unroll 12
  for (int row = 0; row < rows; ++row) {
    store_floats(sums[row][0], result.address(row, 0));
    store_floats(sums[row][1], result.address(row, lanes));
  }
}

/// The rows of `multiply` from `top`, in blocks of `rows` and then in smaller ones. A panel of
/// `right` stays in the L1 cache while the rows pass it.
template <int rows>
HWY_INLINE void multiply_rows(std::int64_t top, HostView<const float, 2> left,
                              HostView<const float, 2> right, Matrix result, Product product,
                              Lookahead& ahead) {
  const std::int64_t end = top + round_down(left.extent(0) - top, rows);
  for (std::int64_t column = 0; column < right.extent(1); column += panel_width) {
    for (std::int64_t row = top; row < end; row += rows) {
      ahead.prefetch_row();
      multiply_block<rows>(
          left.sliced(0, row, row + rows), right.data() + column, left.extent(1),
          {result.address(row, 0) + column, {rows, panel_width}, {result.stride(0), 1}},
          right.stride(0), product);
    }
  }
  if constexpr (rows > 1)
    multiply_rows<(rows > 4 ? 4 : rows / 2)>(end, left, right, result, product, ahead);
}

/// result = left * right, for matrices that fit the L2 cache. `left` may have any strides. The rows
/// of `right` and `result` are contiguous, and are used up to a whole panel.
inline HWY_NOINLINE void multiply(HostView<const float, 2> left, HostView<const float, 2> right,
                                  Matrix result, Product product, Lookahead ahead = {}) {
  // A transposed `left` has a cache line for each step of the depth, and only a slab of those stays
  // in the L1 cache from one block to the next.
  const std::int64_t depth = left.extent(1);
  const std::int64_t slab = left.stride(1) == 1 ? depth : 64;
  std::int64_t first = 0;
  do {
    const std::int64_t end = std::min(first + slab, depth);
    multiply_rows<block_rows>(0, left.sliced(1, first, end), right.sliced(0, first, end), result,
                              first == 0 ? product : Product::adds, ahead);
    first = end;
  } while (first < depth);
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
