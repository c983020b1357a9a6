// Turns a layer's arguments into operands of the shared loops. An absent view stays absent.
#pragma once

#include <array>
#include <cstdint>

#include "fasttts/core/any_view.hpp"

namespace fasttts::detail {

/// The channels of [B,C,T] before `channel`, and the rest.
template <class AnyTensor>
std::array<AnyTensor, 2> split_at(const AnyTensor& view, std::int64_t channel) {
  if (view.data() == nullptr) return {};
  return {view.sliced(1, 0, channel), view.sliced(1, channel, view.extent(1))};
}

template <class AnyTensor>
std::array<AnyTensor, 2> halves_of(const AnyTensor& view) {
  return split_at(view, view.extent(1) / 2);
}

/// The channels of [B,C,T] in reverse order.
template <class AnyTensor>
AnyTensor flipped(const AnyTensor& any) {
  if (any.data() == nullptr || any.extent(1) == 0) return any;
  return any.visit([](auto view) -> AnyTensor {
    return decltype(view)(view.address(0, view.extent(1) - 1, 0), view.shape(),
                          {view.stride(0), -view.stride(1), view.stride(2)});
  });
}

/// [C] as [1,C,1].
template <class Space, class... Types>
AnyView<3, Space, Types...> per_channel(const AnyView<1, Space, Types...>& any) {
  return any.visit([](auto view) -> AnyView<3, Space, Types...> {
    using T = std::remove_pointer_t<decltype(view.data())>;
    return View<T, 3, Space>(view.data(), {1, view.extent(0), 1}, {1, view.stride(0), 1});
  });
}

}  // namespace fasttts::detail
