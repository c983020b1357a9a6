// Views of Eigen types. Include it yourself: the rest of FastTTS does not need Eigen.
#pragma once

#include <Eigen/Core>
#include <type_traits>

#include "fasttts/core/view.hpp"

namespace fasttts {

/// A view of an Eigen matrix, array, map or block, in either storage order. Vectors have rank 1,
/// and everything else is [rows, columns].
template <class Dense>
auto view_of(Dense&& dense) {
  using Plain = std::decay_t<Dense>;
  using Element = std::remove_pointer_t<decltype(dense.data())>;
  static_assert(
      std::is_lvalue_reference_v<Dense> || !std::is_base_of_v<Eigen::PlainObjectBase<Plain>, Plain>,
      "the view would outlive a temporary matrix");
  if constexpr (Plain::IsVectorAtCompileTime) {
    return HostView<Element, 1>(dense.data(), {dense.size()}, {dense.innerStride()});
  } else {
    return HostView<Element, 2>(dense.data(), {dense.rows(), dense.cols()},
                                {dense.rowStride(), dense.colStride()});
  }
}

}  // namespace fasttts
