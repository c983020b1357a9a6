// What the bindings in layers/ share.
#pragma once

#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include <vector>

#include "native/call.hpp"

namespace fasttts::python {

/// Each file in layers/ has one of these at namespace scope, so no list of them has to be kept.
class LayerBinding {
 public:
  using Bind = void (*)(nb::module_&);

  explicit LayerBinding(Bind bind) noexcept : bind_(bind), next_(first) { first = this; }

 private:
  friend void bind_layers(nb::module_& module);

  static inline const LayerBinding* first = nullptr;
  Bind bind_;
  const LayerBinding* next_;
};

/// A list from Python. It may hold None, which gives an absent view.
using TensorList = std::vector<OptionalTensor>;

/// A view with `Rank` axes of a tensor with any number. Missing axes are added at the end, and
/// surplus ones are merged into the last, which their strides must allow.
template <class AnyTensor, int Rank, class Where>
AnyTensor reshaped(const Call<Where>& call, const char* name, const Tensor& tensor) {
  check_device(call, name, tensor);
  Shape<Rank> shape{};
  Shape<Rank> strides{};
  for (int axis = 0; axis < Rank; ++axis) shape[axis] = strides[axis] = 1;
  for (int axis = 0; axis < static_cast<int>(tensor.ndim()); ++axis) {
    const auto extent = static_cast<std::int64_t>(tensor.shape(axis));
    if (extent == 1) continue;
    const int into = std::min(axis, Rank - 1);
    detail::Check("python").that(
        shape[into] == 1 || tensor.size() == 0 || strides[into] == extent * tensor.stride(axis),
        "the last axes of a tensor in ", name, " cannot be viewed as one");
    shape[into] *= extent;
    strides[into] = tensor.stride(axis);
  }
  AnyTensor any;
  with_real(name, tensor, [&](auto t) {
    using T = decltype(t);
    any = View<T, Rank, SpaceOf<Where>>(static_cast<T*>(tensor.data()), shape, strides);
  });
  return any;
}

template <class AnyTensor, int Rank, class Where>
std::vector<AnyTensor> views_of(const Call<Where>& call, const char* name, const TensorList& list) {
  std::vector<AnyTensor> views;
  views.reserve(list.size());
  for (const OptionalTensor& tensor : list)
    views.push_back(tensor ? reshaped<AnyTensor, Rank>(call, name, *tensor) : AnyTensor());
  return views;
}

/// These two return a vector with each tensor `reshaped` to `Rank` axes.
template <int Rank, class Where>
auto real_list(const Call<Where>& call, const char* name, const TensorList& list) {
  return views_of<RealInput<Rank, SpaceOf<Where>>, Rank>(call, name, list);
}

template <int Rank, class Where>
auto real_output_list(const Call<Where>& call, const char* name, const TensorList& list) {
  return views_of<RealOutput<Rank, SpaceOf<Where>>, Rank>(call, name, list);
}

}  // namespace fasttts::python
