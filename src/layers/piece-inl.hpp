// How the operations on lists move a [rows,length] view. Included once for each SIMD target.
#if defined(FASTTTS_LAYERS_PIECE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_LAYERS_PIECE_INL
#undef FASTTTS_LAYERS_PIECE_INL
#else
#define FASTTTS_LAYERS_PIECE_INL
#endif

#include <hwy/highway.h>

#include "core/simd-inl.hpp"
#include "fasttts/core/any_view.hpp"
#include "fasttts/core/detail/arithmetic.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::lists::HWY_NAMESPACE {

using namespace detail::HWY_NAMESPACE;

/// Part of a row, short enough to stay in the cache while it is used.
struct Piece {
  static constexpr int longest = 6144;
  using Buffer = float[longest];

  std::int64_t row;
  std::int64_t start;
  int length;

  static std::int64_t count(std::int64_t row_length) {
    return ceil_div(row_length, std::int64_t{longest});
  }

  Piece(std::int64_t in_row, std::int64_t index, std::int64_t row_length)
      : row(in_row),
        start(index * longest),
        length(static_cast<int>(std::min<std::int64_t>(longest, row_length - start))) {}

  /// Its elements as whole vectors of floats, in place or in `buffer`, and then zeros.
  const float* read(const RealInput<2, Host>& any, Buffer& buffer) const {
    return any.visit([&](auto view) HWY_ATTR {
      const auto* from = view.address(row, start);
      const std::int64_t stride = view.stride(1);
      if constexpr (std::is_same_v<decltype(from), const float*>) {
        if (stride == 1 && length % lanes == 0) return from;
      }
      int i = 0;
      for (const int end = stride == 1 ? length - lanes : -1; i <= end; i += lanes) {
        prefetch(from, i + length);
        store_floats(load_floats(from + i), buffer + i);
      }
      for (; i < length; i += lanes)
        store_floats(load_floats(from + i * stride, stride, length - i), buffer + i);
      return static_cast<const float*>(buffer);
    });
  }

  /// `value(i)` gives the vector that starts at element i.
  template <class Value>
  void write(const RealOutput<2, Host>& any, Value value) const {
    any.visit([&](auto view) HWY_ATTR {
      auto* to = view.address(row, start);
      const std::int64_t stride = view.stride(1);
      const Value own = value;  // A store could alias the original, which would be read again.
      int i = 0;
      for (const int end = stride == 1 ? length - lanes : -1; i <= end; i += lanes)
        store_floats(own(i), to + i);
      for (; i < length; i += lanes) store_floats(own(i), to + i * stride, stride, length - i);
    });
  }
};

}  // namespace fasttts::detail::lists::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
