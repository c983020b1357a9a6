// How the library reads the values of a `Lengths`.
#pragma once

#include <cstdint>

#include "fasttts/core/lengths.hpp"
#include "fasttts/core/view.hpp"

namespace fasttts::detail {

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

}  // namespace fasttts::detail
