#pragma once

#include <cstdint>

#include "fasttts/core/half.hpp"
#include "fasttts/core/view.hpp"

namespace fasttts {
namespace detail {
struct LengthsAccess;
}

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

namespace detail {

struct LengthsAccess {
  /// Calls `use` with the typed view, or returns `otherwise` if there is none.
  template <class Space, class Result, class Use>
  static constexpr Result visit(const Lengths<Space>& lengths, Result otherwise, Use use) {
    if (lengths.width_ == sizeof(std::int32_t)) return use(as<std::int32_t>(lengths));
    if (lengths.width_ == sizeof(std::int64_t)) return use(as<std::int64_t>(lengths));
    return otherwise;
  }

  template <class Int, class Space>
  static constexpr View<const Int, 1, Space> as(const Lengths<Space>& lengths) {
    return {static_cast<const Int*>(lengths.data_), {lengths.size_}, {lengths.stride_}};
  }
};

/// The length that the caller gave for `item`, unchecked; `full` if none was given.
inline std::int64_t length_of(const Lengths<Host>& lengths, std::int64_t item, std::int64_t full) {
  return LengthsAccess::visit(lengths, full, [item](auto values) { return values(item); });
}

}  // namespace detail
}  // namespace fasttts
