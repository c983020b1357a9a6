// The inner kernel of a matrix product. Included once for each SIMD target.
#if defined(FASTTTS_CORE_PRODUCT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_CORE_PRODUCT_INL
#undef FASTTTS_CORE_PRODUCT_INL
#else
#define FASTTTS_CORE_PRODUCT_INL
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "core/matrix.hpp"
#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// A block of the result is as many vectors as leave registers for the factors.
inline constexpr int block_rows = lanes >= 8 ? lanes * 3 / 4 : lanes;
inline constexpr int panel_width = 2 * lanes;

/// result[block_rows, panel_width] = left[block_rows, depth] * panel[depth, panel_width].
/// The panel is dense, and the rows of the result are contiguous.
HWY_INLINE void multiply_block(HostView<const float, 2> left, const float* panel,
                               std::int64_t depth, Matrix result) {
  Vector sums[block_rows][2];
#pragma GCC unroll 12
  for (auto& row : sums) row[0] = row[1] = splat(0);
  const float* column = left.data();
  for (std::int64_t k = 0; k < depth; ++k, panel += panel_width, column += left.stride(1)) {
    const Vector low = hn::Load(floats, panel);
    const Vector high = hn::Load(floats, panel + lanes);
#pragma GCC unroll 12
    for (int row = 0; row < block_rows; ++row) {
      const Vector factor = splat(column[row * left.stride(0)]);
      sums[row][0] = hn::MulAdd(factor, low, sums[row][0]);
      sums[row][1] = hn::MulAdd(factor, high, sums[row][1]);
    }
  }
#pragma GCC unroll 12
  for (int row = 0; row < block_rows; ++row) {
    store_floats(sums[row][0], result.address(row, 0));
    store_floats(sums[row][1], result.address(row, lanes));
  }
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
