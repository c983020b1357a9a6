#pragma once

#include <cstdint>
#include <type_traits>

#include "fasttts/core/detail/traits.hpp"
#include "fasttts/core/half.hpp"
#include "fasttts/core/view.hpp"

namespace fasttts {
namespace detail {
struct LengthsAccess;
}  // namespace detail

/// The valid length of each item of a ragged batch: a view [B] of int32 or int64, in the same
/// memory space as the data. `{}` says that every item fills its view.
template <class Space>
class Lengths {
 public:
  constexpr Lengths() = default;

  template <class Int, class = std::enable_if_t<detail::is_one_of<Int, std::int32_t, std::int64_t>>>
  constexpr Lengths(const View<Int, 1, Space>& values)
      : data_(values.data()),
        size_(values.size()),
        stride_(values.stride(0)),
        width_(sizeof(Int)) {}

 private:
  friend struct detail::LengthsAccess;

  const void* data_ = nullptr;
  std::int64_t size_ = 0;
  std::int64_t stride_ = 0;
  int width_ = 0;
};

}  // namespace fasttts
