// Host tensors in the awkward layouts that trainers have. Tests and benchmarks share them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <fasttts/core.hpp>
#include <random>
#include <vector>

namespace test {

using fasttts::Shape;

enum class Layout {
  dense,
  transposed,  ///< The last two axes are swapped in memory.
  sliced,      ///< Starts one element into its memory, with a gap after each row.
  strided,     ///< Has a gap after each element.
  reversed,    ///< Every stride is negative.
};

inline constexpr Layout layouts[] = {Layout::dense, Layout::transposed, Layout::sliced,
                                     Layout::strided, Layout::reversed};

/// It starts as NaN, or for other types with every byte 0xfe, so that an unwritten result shows.
template <class T, int Rank>
class Tensor {
 public:
  explicit Tensor(const Shape<Rank>& shape, Layout layout = Layout::dense) : shape_(shape) {
    std::int64_t size = layout == Layout::strided ? 2 : 1;
    for (int step = Rank - 1; step >= 0; --step) {
      const bool swapped = layout == Layout::transposed && Rank >= 2 && step >= Rank - 2;
      const int axis = swapped ? 2 * Rank - 3 - step : step;
      strides_[axis] = layout == Layout::reversed ? -size : size;
      size *= shape[axis] + (layout == Layout::sliced && axis == Rank - 1 ? 3 : 0);
    }
    if (size > 0)
      offset_ = layout == Layout::reversed ? size - 1 : layout == Layout::sliced ? 1 : 0;
    memory_.assign(size, unwritten());
  }

  static Tensor of(const std::vector<T>& values) {
    Tensor tensor({static_cast<std::int64_t>(values.size())}, Layout::dense);
    tensor.memory_ = values;
    return tensor;
  }

  std::int64_t extent(int axis) const { return shape_[axis]; }
  const Shape<Rank>& shape() const { return shape_; }

  fasttts::HostView<T, 1> memory() {
    return {memory_.data(), {static_cast<std::int64_t>(memory_.size())}};
  }

  template <class Element, class Space>
  fasttts::View<Element, Rank, Space> view_in(fasttts::View<Element, 1, Space> memory) const {
    return {memory.data() + offset_, shape_, strides_};
  }

  fasttts::HostView<T, Rank> view() { return view_in(memory()); }
  fasttts::HostView<const T, Rank> view() const {
    return {memory_.data() + offset_, shape_, strides_};
  }

  template <class... Indices>
  T& operator()(Indices... indices) {
    return view()(indices...);
  }

  bool gaps_are_untouched() const {
    using Bytes = std::array<std::byte, sizeof(T)>;
    const auto blank = fasttts::detail::bit_cast<Bytes>(unwritten());
    const auto written = [&](const T& value) {
      return fasttts::detail::bit_cast<Bytes>(value) != blank;
    };
    Tensor erased = *this;
    if (view().size() > 0) erase(erased.view());
    return std::none_of(erased.memory_.begin(), erased.memory_.end(), written);
  }

 private:
  static T unwritten() {
    if constexpr (fasttts::detail::is_real<T>) return T(std::nanf(""));
    T value;
    std::memset(&value, 0xfe, sizeof(T));
    return value;
  }

  template <int R>
  static void erase(fasttts::HostView<T, R> view) {
    for (std::int64_t i = 0; i < view.extent(0); ++i) {
      if constexpr (R == 1) {
        view(i) = unwritten();
      } else {
        erase(view[i]);
      }
    }
  }

  Shape<Rank> shape_;
  Shape<Rank> strides_{};
  std::int64_t offset_ = 0;
  std::vector<T> memory_;
};

template <class T>
std::vector<std::remove_const_t<T>> to_vector(fasttts::HostView<T, 1> view) {
  std::vector<std::remove_const_t<T>> values(view.size());
  for (std::int64_t i = 0; i < view.size(); ++i) values[i] = view(i);
  return values;
}

/// Seeded draws that are the same with every standard library.
class Random {
 public:
  explicit Random(std::uint32_t seed) : engine_(seed) {}

  int integer(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }
  float real(float low, float high) {
    return low + (high - low) * static_cast<float>(engine_() >> 8) * 0x1p-24F;
  }
  Layout layout() { return layouts[integer(0, std::size(layouts) - 1)]; }

 private:
  std::mt19937 engine_;
};

}  // namespace test
