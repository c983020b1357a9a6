// What the bindings of the operations on whole lists of tensors share.
#pragma once

#include <algorithm>
#include <fasttts/layers/detail/lists.hpp>

#include "native/layers.hpp"

namespace fasttts::python {

/// A dense tensor of any rank, as [first axis, the rest in the order of their memory]. The package
/// gives the tensors of one entry the same order.
template <class AnyTensor, class Where>
AnyTensor rows_of(const Call<Where>& call, const char* name, const TensorList& list,
                  std::size_t index) {
  if (index >= list.size() || !list[index]) return {};
  const Tensor& tensor = *list[index];
  check_device(call, name, tensor);
  const auto size = static_cast<std::int64_t>(tensor.size());
  const auto rows = static_cast<std::int64_t>(tensor.ndim() == 0 ? 1 : tensor.shape(0));
  const std::int64_t length = rows == 0 ? 0 : size / rows;
  std::int64_t span = 1;
  for (std::size_t axis = 0; axis < tensor.ndim(); ++axis)
    span += (static_cast<std::int64_t>(tensor.shape(axis)) - 1) * tensor.stride(axis);
  detail::Check("python").that(
      size == 0 || (span == size && (rows == 1 || tensor.stride(0) == length)), "a tensor in ",
      name, " is not dense");
  AnyTensor any;
  with_real(name, tensor, [&](auto t) {
    using T = decltype(t);
    any = View<T, 2, SpaceOf<Where>>(static_cast<T*>(tensor.data()), {rows, length});
  });
  return any;
}

/// These two are absent for None, and beyond the end of the list.
template <class Where>
auto input_rows(const Call<Where>& call, const char* name, const TensorList& list, std::size_t i) {
  return rows_of<RealInput<2, SpaceOf<Where>>>(call, name, list, i);
}

template <class Where>
auto output_rows(const Call<Where>& call, const char* name, const TensorList& list, std::size_t i) {
  return rows_of<RealOutput<2, SpaceOf<Where>>>(call, name, list, i);
}

}  // namespace fasttts::python
