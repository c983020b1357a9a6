// Questions about element types.
#pragma once

#include <type_traits>

#include "fasttts/core/half.hpp"

namespace fasttts::detail {

template <class T, class... Choices>
inline constexpr bool is_one_of = (std::is_same_v<std::remove_const_t<T>, Choices> || ...);

template <class T>
inline constexpr bool is_real = is_one_of<T, float, Float16, BFloat16>;

}  // namespace fasttts::detail
