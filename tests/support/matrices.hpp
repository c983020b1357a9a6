// The items of a ragged batch, as float64 matrices.
#pragma once

#include <Eigen/Core>

#include "support/backend.hpp"

namespace test {

using Eigen::MatrixXd;

/// The corner of an item.
template <class T>
MatrixXd matrix_of(Tensor<T, 3>& tensor, int item, Eigen::Index rows, Eigen::Index columns) {
  const auto cells = tensor.view()[item];
  return MatrixXd::NullaryExpr(rows, columns, [&](Eigen::Index i, Eigen::Index j) {
    return double{static_cast<float>(cells(i, j))};
  });
}

/// Sets the corner of an item to values from `draw()`. The rest stays NaN.
template <class T, class Draw>
void fill_corner(Tensor<T, 3>& tensor, int item, std::int64_t rows, std::int64_t columns,
                 Draw draw) {
  const auto cells = tensor.view()[item];
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j) cells(i, j) = T(draw());
  }
}

/// Checks that the item's corner is `expected`, to within `tolerance` and one rounding to its type,
/// and that the rest is exactly zero.
template <class T>
void expect_corner(Tensor<T, 3>& tensor, int item, const MatrixXd& expected, double tolerance = 0) {
  constexpr double rounding = std::is_same_v<T, fasttts::BFloat16>  ? 0x1p-8
                              : std::is_same_v<T, fasttts::Float16> ? 0x1p-11
                                                                    : 0x1p-22;
  MatrixXd actual = matrix_of(tensor, item, tensor.extent(1), tensor.extent(2));
  auto corner = actual.topLeftCorner(expected.rows(), expected.cols());
  if (expected.size() > 0) {
    const Eigen::ArrayXXd error =
        (corner - expected).array().abs() - rounding * expected.array().abs();
    CHECK(error.maxCoeff<Eigen::PropagateNaN>() <= tolerance);
  }
  corner.setZero();
  CHECK_MESSAGE((actual.array() == 0).all(), "padding must be zero");
}

}  // namespace test
