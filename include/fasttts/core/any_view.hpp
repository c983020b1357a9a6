#pragma once

#include <cstdint>
#include <type_traits>

#include "fasttts/core/detail/traits.hpp"
#include "fasttts/core/half.hpp"
#include "fasttts/core/view.hpp"

namespace fasttts {

/// A view whose element is one of `Types`, chosen at run time. Any such view converts to it, so the
/// arguments of one call may differ in type, as they do in mixed-precision training.
template <int Rank, class Space, class... Types>
class AnyView {
  template <class T>
  static constexpr bool takes = ((std::is_same_v<T, Types> || std::is_same_v<const T, Types>) ||
                                 ...);

 public:
  /// No view at all. Pass it for an optional argument that you do not want.
  constexpr AnyView() = default;

  template <class T, class = std::enable_if_t<takes<T>>>
  constexpr AnyView(const View<T, Rank, Space>& view)
      : data_(view.data()), shape_(view.shape()), strides_(view.strides()) {
    static_cast<void>(
        ((detail::is_one_of<Types, std::remove_const_t<T>> || (++type_, false)) || ...));
  }

  constexpr const void* data() const { return data_; }
  constexpr const Shape<Rank>& shape() const { return shape_; }
  constexpr std::int64_t extent(int axis) const { return shape_[axis]; }
  constexpr std::int64_t stride(int axis) const { return strides_[axis]; }

  /// Whether the elements are of type `T`.
  template <class T>
  constexpr bool holds() const {
    return visit([](auto view) {
      return detail::is_one_of<std::remove_pointer_t<decltype(view.data())>, T>;
    });
  }

  /// Returns `use(view)`, for the typed view.
  template <class Use>
  constexpr auto visit(Use use) const {
    return visit_from<0, Types...>(use);
  }

  /// These are as in `View`.
  constexpr auto operator[](std::int64_t index) const {
    return visit([&](auto view) { return AnyView<Rank - 1, Space, Types...>(view[index]); });
  }
  constexpr AnyView transposed(int first, int second) const {
    return visit([&](auto view) { return AnyView(view.transposed(first, second)); });
  }
  constexpr AnyView sliced(int axis, std::int64_t begin, std::int64_t end) const {
    return visit([&](auto view) { return AnyView(view.sliced(axis, begin, end)); });
  }

 private:
  template <int index, class T, class... Rest, class Use>
  constexpr auto visit_from(Use& use) const {
    if constexpr (sizeof...(Rest) > 0) {
      if (type_ != index) return visit_from<index + 1, Rest...>(use);
    }
    return use(View<T, Rank, Space>(static_cast<T*>(const_cast<void*>(data_)), shape_, strides_));
  }

  const void* data_ = nullptr;
  Shape<Rank> shape_{};
  Shape<Rank> strides_{};
  int type_ = 0;
};

template <int Rank, class Space>
using RealInput = AnyView<Rank, Space, const float, const Float16, const BFloat16>;

/// Results are computed in float32, and rounded once.
template <int Rank, class Space>
using RealOutput = AnyView<Rank, Space, float, Float16, BFloat16>;

template <int Rank, class Space>
using IntegerInput = AnyView<Rank, Space, const std::int32_t, const std::int64_t>;

}  // namespace fasttts
