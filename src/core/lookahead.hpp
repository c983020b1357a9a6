#pragma once

#include <cstdint>
#include <utility>

#include "fasttts/core/detail/arithmetic.hpp"

namespace fasttts::detail {

/// One or two matrices that are needed after a product. The product prefetches a row with each
/// block, so that the wait for memory is hidden behind arithmetic.
class Lookahead {
 public:
  Lookahead() = default;

  /// For a `RealInput` or a `RealOutput`. It does nothing unless one axis is contiguous.
  template <class AnyMatrix>
  explicit Lookahead(const AnyMatrix& matrix) {
    matrix.transposed(0, matrix.stride(1) == 1 ? 0 : 1).visit([this](auto rows) {
      constexpr auto size = static_cast<std::int64_t>(sizeof(*rows.data()));
      now_ = {bit_cast<std::uintptr_t>(rows.data()), rows.stride(0) * size, rows.extent(1) * size,
              rows.stride(1) == 1 ? rows.extent(0) : 0};
    });
  }

  /// This matrix, and then the other's.
  Lookahead then(const Lookahead& other) const {
    Lookahead both = now_.count > 0 ? *this : other;
    if (now_.count > 0) both.later_ = other.now_;
    return both;
  }

  void prefetch_row() {
    if (now_.count == 0) return;
    for (std::int64_t offset = 0; offset < now_.bytes; offset += line_bytes)
      __builtin_prefetch(bit_cast<const void*>(now_.first + offset), 0, to_outer_caches);
    now_.first += now_.pitch;
    if (--now_.count == 0) now_ = std::exchange(later_, {});
  }

 private:
  static constexpr int line_bytes = 64;
  static constexpr int to_outer_caches = 2;

  struct Rows {
    std::uintptr_t first;
    std::int64_t pitch;
    std::int64_t bytes;
    std::int64_t count;
  };

  Rows now_{};
  Rows later_{};
};

}  // namespace fasttts::detail
