// Operations of your own, written once for CPU threads and for a GPU. An operation is a struct: its
// members are its arguments, and its call operator handles one index.
//
//   template <class Space>
//   struct Scale {
//     fasttts::RealInput<2, Space> x;
//     fasttts::View<float, 2, Space> y;
//
//     FASTTTS_HOST_DEVICE void operator()(std::int64_t row, std::int64_t column) const {
//       fasttts::store(y, 2 * fasttts::load(x, row, column), row, column);
//     }
//   };
//
//   fasttts::for_each(where, x.shape(), Scale<Space>{x, y});
#pragma once

#include <cstddef>
#include <cstdint>

#include "fasttts/core.hpp"
#include "fasttts/core/detail/for_each.hpp"

namespace fasttts {

/// The element at `indices`, in either memory space. A 16-bit real is widened to float. Call it on
/// device memory only from an operation. Like a pointer, it does not check the indices.
template <class T, int Rank, class Space, class... Indices>
FASTTTS_HOST_DEVICE auto load(const View<T, Rank, Space>& view, Indices... indices) {
  return detail::widened(detail::read_element(Space{}, detail::address_in(view, indices...)));
}

/// The same for a view of any type. It returns a float for reals, and an int64 for integers.
template <int Rank, class Space, class... Types, class... Indices>
FASTTTS_HOST_DEVICE auto load(const AnyView<Rank, Space, Types...>& view, Indices... indices) {
  return view.visit(
      [=](auto typed) -> detail::Widest<Types...> { return fasttts::load(typed, indices...); });
}

/// Writes the element at `indices`. A 16-bit real is given as a float, and is rounded to nearest.
template <class T, int Rank, class Space, class... Indices>
FASTTTS_HOST_DEVICE void store(const View<T, Rank, Space>& view, detail::Widened<T> value,
                               Indices... indices) {
  detail::write_element(Space{}, detail::address_in(view, indices...), detail::narrowed<T>(value));
}

template <int Rank, class Space, class... Indices>
FASTTTS_HOST_DEVICE void store(const RealOutput<Rank, Space>& view, float value,
                               Indices... indices) {
  view.visit([=](auto typed) { fasttts::store(typed, value, indices...); });
}

/// Calls `operation(indices...)` once for each index of `shape`, with one int64 for each axis. The
/// calls run at the same time and in any order, so no call may write what another reads or writes.
/// The operation's views must be in the memory of `where`. Give it lengths as an `IntegerInput`.
///
/// Throws `Error` for a negative extent, or for more than 2^37 indices. If a call throws, the other
/// threads finish, and one of the exceptions is thrown again here.
template <std::size_t Rank, class Operation>
void for_each(Cpu where, const std::array<std::int64_t, Rank>& shape, const Operation& operation) {
  detail::for_each_on_threads(where, shape, operation);
}

/// The same as one kernel, in which neighboring threads take neighboring indices of the last axis.
/// It neither allocates nor waits, so it can be captured in a graph.
///
/// It is defined in <fasttts/core/for_each.cuh>, which needs nvcc. To call it from a .cpp file,
/// instantiate it in a .cu file:
///
///   template void fasttts::for_each(Cuda, const Shape<2>&, const Scale<Device>&);
template <std::size_t Rank, class Operation>
void for_each(Cuda where, const std::array<std::int64_t, Rank>& shape, const Operation& operation);

}  // namespace fasttts
