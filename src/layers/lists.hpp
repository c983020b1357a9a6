// What the operations on lists of [rows,length] views share on the host.
#pragma once

#include <cstdio>
#include <type_traits>

#include "core/loops/plan.hpp"
#include "fasttts/core.hpp"

namespace fasttts::detail::lists {

/// A file that includes this one is compiled once for each back end.
#ifdef FASTTTS_LOOPS_ON_CUDA
using Where = Cuda;
#else
using Where = Cpu;
#endif

/// Checks the views of one entry of a list, and names its position in each error.
class EntryCheck {
 public:
  EntryCheck(const char* operation, std::size_t index) {
    std::snprintf(name_, sizeof name_, "%s, entry %zu", operation, index);
  }

  template <int Rank, class Space>
  void input(const char* name, const RealInput<Rank, Space>& view,
             const NonDeduced<Shape<Rank>>& shape) const {
    Check(name_).input(name, view, shape);
    check_limits<Rank>(view);
  }

  template <int Rank, class Space>
  void output(const char* name, const RealOutput<Rank, Space>& view,
              const NonDeduced<Shape<Rank>>& shape) const {
    Check(name_).output(name, view, shape);
    check_limits<Rank>(view);
  }

  template <class Output>
  void optional_output(const char* name, const Output& view, decltype(view.shape()) shape) const {
    if (view.data() != nullptr) output(name, view, shape);
  }

  void that(bool holds, const char* complaint) const { Check(name_).that(holds, complaint); }

 private:
  template <int Rank, class AnyTensor>
  void check_limits(const AnyTensor& view) const {
    for (int axis = 0; axis < Rank; ++axis) {
      Check(name_).range("an extent", view.extent(axis), 0, loops::max_size);
      if (view.extent(axis) > 1)
        Check(name_).range("a stride", view.stride(axis), -loops::max_size, loops::max_size);
    }
  }

  char name_[64];
};

/// `any`, with the shape and strides of another rank.
template <int NewRank, int Rank, class Space, class... Types>
auto restrided(const AnyView<Rank, Space, Types...>& any, const Shape<NewRank>& shape,
               const Shape<NewRank>& strides) {
  using Result = AnyView<NewRank, Space, Types...>;
  if (any.data() == nullptr) return Result();
  return any.visit([&](auto view) -> Result {
    return View<std::remove_pointer_t<decltype(view.data())>, NewRank, Space>(view.data(), shape,
                                                                              strides);
  });
}

/// [rows] as [rows,1].
template <class AnyTensor>
auto as_column(const AnyTensor& view) {
  return restrided<2>(view, {view.extent(0), 1}, {view.stride(0), 1});
}

/// If every view that is present is contiguous, this joins their rows into fewer, of at most
/// `longest` elements. It returns their shape.
template <class... Views>
Shape<2> join_rows(Shape<2> shape, std::int64_t longest, Views&... views) {
  const auto is_contiguous = [](const auto& any) {
    return any.visit([](auto view) { return view.is_contiguous(); });
  };
  if (!(is_contiguous(views) && ...)) return shape;
  if (shape[0] * shape[1] <= longest) shape = {1, shape[0] * shape[1]};
  while (shape[0] % 2 == 0 && 2 * shape[1] <= longest) shape = {shape[0] / 2, 2 * shape[1]};
  ((views = restrided<2>(views, shape, {shape[1], 1})), ...);
  return shape;
}

}  // namespace fasttts::detail::lists
