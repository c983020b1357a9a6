#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

namespace fasttts {

/// Memory spaces. They are part of a view's type, so mixing them up does not compile.
struct Host {};
struct Device {};

/// The memory that a place to run works on: `Host` for `Cpu`, and `Device` for `Cuda`.
template <class Where>
using SpaceOf = typename Where::Space;

/// Extents, or strides counted in elements.
template <int Rank>
using Shape = std::array<std::int64_t, Rank>;

/// A non-owning, strided window on memory. It is cheap to copy, and like a pointer it checks
/// nothing: operations check the views they are given.
template <class T, int Rank, class Space>
class View {
  static_assert(Rank >= 1);

 public:
  /// No view at all. Pass it for an optional output that you do not want.
  constexpr View() = default;

  /// A dense view whose last axis is contiguous.
  constexpr View(T* data, const Shape<Rank>& shape) : data_(data), shape_(shape) {
    std::int64_t stride = 1;
    for (int axis = Rank - 1; axis >= 0; --axis) {
      strides_[axis] = stride;
      stride *= shape[axis];
    }
  }

  constexpr View(T* data, const Shape<Rank>& shape, const Shape<Rank>& strides)
      : data_(data), shape_(shape), strides_(strides) {}

  /// A view of `T` converts to a view of `const T`.
  template <class U, class = std::enable_if_t<std::is_same_v<const U, T>>>
  constexpr View(const View<U, Rank, Space>& other)
      : View(other.data(), other.shape(), other.strides()) {}

  constexpr T* data() const { return data_; }
  constexpr const Shape<Rank>& shape() const { return shape_; }
  constexpr const Shape<Rank>& strides() const { return strides_; }
  constexpr std::int64_t extent(int axis) const { return shape_[axis]; }
  constexpr std::int64_t stride(int axis) const { return strides_[axis]; }

  constexpr std::int64_t size() const {
    std::int64_t count = 1;
    for (int axis = 0; axis < Rank; ++axis) count *= shape_[axis];
    return count;
  }

  constexpr bool is_contiguous() const {
    const View dense(data_, shape_);
    for (int axis = 0; axis < Rank; ++axis) {
      if (shape_[axis] > 1 && strides_[axis] != dense.stride(axis)) return size() == 0;
    }
    return true;
  }

  template <class... Indices>
  constexpr T* address(Indices... indices) const {
    static_assert(sizeof...(Indices) == Rank, "give one index per axis");
    std::int64_t offset = 0;
    int axis = 0;
    ((offset += static_cast<std::int64_t>(indices) * strides_[axis++]), ...);
    return data_ + offset;
  }

  template <class... Indices>
  constexpr T& operator()(Indices... indices) const {
    static_assert(std::is_same_v<Space, Host>, "the host cannot index device memory: copy it");
    return *address(indices...);
  }

  /// One entry of the first axis, such as one item of a batch.
  constexpr auto operator[](std::int64_t index) const {
    Shape<Rank - 1> shape{};
    Shape<Rank - 1> strides{};
    for (int axis = 1; axis < Rank; ++axis) {
      shape[axis - 1] = shape_[axis];
      strides[axis - 1] = strides_[axis];
    }
    return View<T, Rank - 1, Space>(data_ + index * strides_[0], shape, strides);
  }

  /// The same memory with two axes swapped: `transposed(1, 2)` shows [B,T,F] as [B,F,T].
  constexpr View transposed(int first, int second) const {
    View result = *this;
    result.shape_[first] = shape_[second];
    result.shape_[second] = shape_[first];
    result.strides_[first] = strides_[second];
    result.strides_[second] = strides_[first];
    return result;
  }

  /// Entries [begin, end) of one axis.
  constexpr View sliced(int axis, std::int64_t begin, std::int64_t end) const {
    View result = *this;
    result.data_ += begin * strides_[axis];
    result.shape_[axis] = end - begin;
    return result;
  }

 private:
  T* data_ = nullptr;
  Shape<Rank> shape_{};
  Shape<Rank> strides_{};
};

template <class T, int Rank>
using HostView = View<T, Rank, Host>;

template <class T, int Rank>
using DeviceView = View<T, Rank, Device>;

}  // namespace fasttts
