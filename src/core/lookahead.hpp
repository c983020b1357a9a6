#pragma once

#include <cstdint>

#include "fasttts/core/detail/arithmetic.hpp"

namespace fasttts::detail {

/// A matrix that is needed after a product. The product prefetches a row of it with each block, so
/// that the wait for memory is hidden behind arithmetic.
class Lookahead {
 public:
  Lookahead() = default;

  /// For a `RealInput` or a `RealOutput`. It does nothing unless one axis is contiguous.
  template <class AnyMatrix>
  explicit Lookahead(const AnyMatrix& matrix) {
    matrix.transposed(0, matrix.stride(1) == 1 ? 0 : 1).visit([this](auto rows) {
      constexpr auto size = static_cast<std::int64_t>(sizeof(*rows.data()));
      row_ = bit_cast<std::uintptr_t>(rows.data());
      pitch_ = rows.stride(0) * size;
      row_bytes_ = rows.extent(1) * size;
      rows_ = rows.stride(1) == 1 ? rows.extent(0) : 0;
    });
  }

  void prefetch_row() {
    if (rows_ == 0) return;
    for (std::int64_t offset = 0; offset < row_bytes_; offset += line_bytes)
      __builtin_prefetch(bit_cast<const void*>(row_ + offset), 0, to_outer_caches);
    row_ += pitch_;
    --rows_;
  }

 private:
  static constexpr int line_bytes = 64;
  static constexpr int to_outer_caches = 2;

  std::uintptr_t row_ = 0;
  std::int64_t pitch_ = 0;
  std::int64_t row_bytes_ = 0;
  std::int64_t rows_ = 0;
};

}  // namespace fasttts::detail
