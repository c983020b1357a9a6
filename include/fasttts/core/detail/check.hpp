// The argument checks that operations share.
#pragma once

#include <cstdint>
#include <ostream>

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/detail/arithmetic.hpp"
#include "fasttts/core/detail/error.hpp"
#include "fasttts/core/detail/lengths.hpp"
#include "fasttts/core/view.hpp"
#include "fasttts/core/workspace.hpp"

namespace fasttts::detail {

/// One block per item must fit a CUDA grid.
inline constexpr std::int64_t max_batch = (std::int64_t{1} << 31) - 1;

template <int Rank>
struct Printed {
  Shape<Rank> shape;

  friend std::ostream& operator<<(std::ostream& out, const Printed& printed) {
    for (int axis = 0; axis < Rank; ++axis) out << (axis == 0 ? "[" : ", ") << printed.shape[axis];
    return out << "]";
  }
};

/// Each method throws an `Error` in the name of one operation, or returns having allocated nothing.
class Check {
 public:
  explicit constexpr Check(const char* operation) : operation_(operation) {}

  template <class... Parts>
  void that(bool holds, const Parts&... message) const {
    if (!holds) fail(operation_, message...);
  }

  template <class Number>
  void range(const char* name, Number value, NonDeduced<Number> low,
             NonDeduced<Number> high) const {
    that(value >= low && value <= high, name, " is ", value, ", but must be from ", low, " to ",
         high);
  }

  template <class T, int Rank, class Space>
  void input(const char* name, const View<T, Rank, Space>& view) const {
    const Printed<Rank> shape{view.shape()};
    for (const std::int64_t extent : view.shape()) {
      that(extent >= 0, name, " has shape ", shape, ", but no extent may be negative");
    }
    that(view.data() != nullptr || view.size() == 0, name, " has shape ", shape, " and no data");
    that(bit_cast<std::uintptr_t>(view.data()) % alignof(T) == 0, name, " is not aligned to its ",
         alignof(T), "-byte elements");
  }

  template <class T, int Rank, class Space>
  void input(const char* name, const View<T, Rank, Space>& view,
             const NonDeduced<Shape<Rank>>& shape) const {
    that(view.shape() == shape, name, " has shape ", Printed<Rank>{view.shape()},
         ", but must have shape ", Printed<Rank>{shape});
    input(name, view);
  }

  template <class T, int Rank, class Space>
  void output(const char* name, const View<T, Rank, Space>& view,
              const NonDeduced<Shape<Rank>>& shape) const {
    input(name, view, shape);
    for (int axis = 0; axis < Rank; ++axis) {
      that(view.stride(axis) != 0 || view.extent(axis) == 1 || view.size() == 0, name,
           " has stride 0 on axis ", axis, ", but an output needs memory for each element");
    }
  }

  template <int Rank, class Space, class... Types>
  void input(const char* name, const AnyView<Rank, Space, Types...>& view) const {
    input(name, view, view.shape());
  }

  template <int Rank, class Space, class... Types>
  void input(const char* name, const AnyView<Rank, Space, Types...>& view,
             const NonDeduced<Shape<Rank>>& shape) const {
    view.visit([&](const auto& typed) { this->input(name, typed, shape); });
  }

  template <int Rank, class Space, class... Types>
  void output(const char* name, const AnyView<Rank, Space, Types...>& view,
              const NonDeduced<Shape<Rank>>& shape) const {
    view.visit([&](const auto& typed) { this->output(name, typed, shape); });
  }

  template <class Output>
  void optional_output(const char* name, const Output& view, decltype(view.shape()) shape) const {
    if (view.data() != nullptr) output(name, view, shape);
  }

  template <class Space>
  void lengths(const char* name, const Lengths<Space>& lengths, std::int64_t batch) const {
    LengthsAccess::visit(lengths, true, [&](auto values) {
      input(name, values, {batch});
      return true;
    });
  }

  template <class Space>
  void workspace(const Workspace<Space>& workspace, std::int64_t needed) const {
    input("workspace", workspace);
    that(workspace.is_contiguous(), "workspace has stride ", workspace.stride(0),
         ", but must be contiguous");
    that(workspace.size() >= needed, "workspace has ", workspace.size(), " bytes, but needs ",
         needed);
  }

 private:
  const char* operation_;
};

}  // namespace fasttts::detail
