// The columns that detail/gaussian.hpp describes. Included once for each SIMD target.
#if defined(FASTTTS_ALIGNMENT_GAUSSIAN_COLUMNS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_ALIGNMENT_GAUSSIAN_COLUMNS_INL
#undef FASTTTS_ALIGNMENT_GAUSSIAN_COLUMNS_INL
#else
#define FASTTTS_ALIGNMENT_GAUSSIAN_COLUMNS_INL
#endif

#include <hwy/highway.h>

// Per-target headers follow highway.h.
#include <hwy/contrib/math/math-inl.h>

#include <algorithm>

#include "core/matrix.hpp"
#include "core/simd-inl.hpp"
#include "fasttts/alignment/detail/gaussian.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::HWY_NAMESPACE {

/// Copies [C, positions from `first`] into the corner of `to`, with zeros from `end` on.
inline void load_columns(const RealInput<2, Host>& from, int first, int end, Matrix to) {
  const std::int64_t count = std::min<std::int64_t>(end - first, to.extent(1));
  convert(from.sliced(1, first, first + count), to);
  fill(to.sliced(0, 0, from.extent(0)).sliced(1, count, to.extent(1)), 0);
}

HWY_INLINE Vector precision_of(Vector log_std) {
  return hn::Exp(floats, hn::Min(hn::Mul(log_std, splat(-2)), splat(89)));
}

/// `columns` is [depth, whole vectors].
inline void frame_columns(const GaussianProblem<Host>& problem, std::int64_t item, int first,
                          int end, Matrix columns) {
  load_columns(problem.frames[item], first, end, columns);
  const int channels = problem.channels();
  const bool unit_variance = problem.unit_variance();
  for (int i = 0; i < columns.extent(1); i += lanes) {
    Vector sum = splat(0);
    for (int c = 0; c < channels; ++c) {
      const Vector x = load_floats(columns.address(c, i));
      sum = hn::MulAdd(x, x, sum);
      if (!unit_variance) store_floats(hn::Mul(x, x), columns.address(channels + 1 + c, i));
    }
    if (unit_variance) store_floats(sum, columns.address(problem.square_row(0), i));
    store_floats(splat(1), columns.address(problem.bias_row(), i));
  }
}

inline void token_columns(const GaussianProblem<Host>& problem, std::int64_t item, int first,
                          int end, Matrix columns) {
  const Matrix squares = columns.sliced(0, problem.square_row(0), problem.depth());
  load_columns(problem.mean[item], first, end, columns);
  if (problem.unit_variance()) {
    fill(squares, -0.5F);
  } else {
    load_columns(problem.log_std[item], first, end, squares);
  }
  for (int i = 0; i < columns.extent(1); i += lanes) {
    Vector bias = splat(0);
    for (int c = 0; c < problem.channels(); ++c) {
      const Vector mean = load_floats(columns.address(c, i));
      Vector weighted = mean;
      Vector constant = splat(half_ln_two_pi);
      if (!problem.unit_variance()) {
        const Vector log_std = load_floats(squares.address(c, i));
        const Vector precision = precision_of(log_std);
        weighted = hn::Mul(mean, precision);
        constant = hn::Add(constant, log_std);
        store_floats(weighted, columns.address(c, i));
        store_floats(hn::Mul(precision, splat(-0.5F)), squares.address(c, i));
      }
      bias = hn::Sub(bias, hn::MulAdd(hn::Mul(mean, splat(0.5F)), weighted, constant));
    }
    store_floats(bias, columns.address(problem.bias_row(), i));
  }
}

}  // namespace fasttts::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
