// Presents a piece of any operand as whole vectors of floats, so that the loop around a formula has
// no branch on types or strides. Included once for each SIMD target.
#if defined(FASTTTS_LOOPS_CHUNK_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_LOOPS_CHUNK_INL
#undef FASTTTS_LOOPS_CHUNK_INL
#else
#define FASTTTS_LOOPS_CHUNK_INL
#endif

#include <hwy/highway.h>

#include "core/loops/job.hpp"
#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::loops::HWY_NAMESPACE {

using namespace detail::HWY_NAMESPACE;

/// The first `count` of `lanes` floats, and then zeros. Without masked instructions they go through
/// memory one by one, which stalls the load that follows.
HWY_INLINE Vector load_first(const float* from, int count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  return load_floats(from, 1, count);
#else
  return hn::MaskedLoad(hn::FirstN(floats, count), floats, from);
#endif
}

HWY_INLINE void store_first(Vector values, float* to, int count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  store_floats(values, to, 1, count);
#else
  hn::BlendedStore(values, hn::FirstN(floats, count), floats, to);
#endif
}

/// Vector `i` is at `data + i * step`.
struct Vectors {
  float* data;
  std::int64_t step;

  HWY_INLINE float* operator[](int index) const { return data + index * step; }
};

/// A few vectors of a segment. Each holds neighboring elements of one row, or one element of
/// neighboring rows.
struct Chunk {
  static constexpr int max_vectors = 32;
  using Buffer = float[max_vectors * lanes];

  Segment segment;
  bool lanes_take_rows;
  int first;  ///< Its first element, counted in the segment.
  int vectors;
  int width;  ///< The lanes of each vector that lie within the tensor.

  /// The operand's own memory if that holds whole vectors of floats, and otherwise a converted copy
  /// in `buffer`. An absent operand reads as `otherwise`. Lanes beyond `width` are zero.
  ///
  /// The cases that every row of a dense float32 tensor meets are inline, since rows are short.
  HWY_INLINE Vectors read(const Operand& operand, float otherwise, Buffer& buffer) const {
    if (is_in_place(operand)) return in_place(operand);
    const bool is_constant =
        operand.element == Element::float32 && operand.stride == 0 && lane_stride_of(operand) == 0;
    if (is_constant) {
      const float value = operand.data == nullptr ? otherwise : *in_place(operand).data;
      store_floats(hn::IfThenElseZero(hn::FirstN(floats, width), splat(value)), buffer);
    } else if (is_end_of_floats(operand)) {
      store_floats(load_first(in_place(operand).data, width), buffer);
    } else {
      return converted(operand, buffer);
    }
    return {buffer, 0};
  }

  /// Where to put an output's results. `write` must follow.
  HWY_INLINE Vectors room_for(const Operand& operand, Buffer& buffer) const {
    if (is_in_place(operand)) return in_place(operand);
    return {buffer, operand.data == nullptr ? 0 : lanes};
  }

  HWY_INLINE void write(const Operand& operand, const Buffer& buffer) const {
    if (operand.data == nullptr || is_in_place(operand)) return;
    if (!is_end_of_floats(operand)) return write_converted(operand, buffer);
    store_first(load_floats(buffer), in_place(operand).data, width);
  }

 private:
  HWY_NOINLINE Vectors converted(const Operand& operand, Buffer& buffer) const {
    const auto is_inside = hn::FirstN(floats, width);
    const std::int64_t step = step_of(operand);
    const std::int64_t stride = lane_stride_of(operand);
    if (is_strided_floats(operand)) {
      const float* from = in_place(operand).data;
      for (int i = 0, count = vectors; i < count; ++i) {
        for (int lane = 0; lane < lanes; ++lane)
          buffer[i * lanes + lane] = from[i * step + lane * stride];
      }
      return {buffer, lanes};
    }
    operand.visit(address_in(operand), [&](const auto* from) HWY_ATTR {
      for (int i = 0; i < (step == 0 ? 1 : vectors); ++i) {
        const Vector values =
            stride == 0 ? hn::IfThenElseZero(is_inside, splat(static_cast<float>(from[i * step])))
                        : load_floats(from + i * step, stride, width);
        store_floats(values, buffer + i * lanes);
      }
    });
    return {buffer, step == 0 ? 0 : lanes};
  }

  HWY_NOINLINE void write_converted(const Operand& operand, const Buffer& buffer) const {
    const std::int64_t step = step_of(operand);
    const std::int64_t stride = lane_stride_of(operand);
    if (is_strided_floats(operand)) {
      float* to = in_place(operand).data;
      for (int i = 0, count = vectors; i < count; ++i) {
        for (int lane = 0; lane < lanes; ++lane)
          to[i * step + lane * stride] = buffer[i * lanes + lane];
      }
      return;
    }
    operand.visit(address_in(operand), [&](auto* to) HWY_ATTR {
      for (int i = 0; i < vectors; ++i)
        store_floats(load_floats(buffer + i * lanes), to + i * step, stride, width);
    });
  }

  /// The elements from one vector to the next, and from one lane to the next.
  HWY_INLINE std::int64_t step_of(const Operand& operand) const {
    return operand.in_elements(operand.stride) * (lanes_take_rows ? 1 : lanes);
  }

  HWY_INLINE std::int64_t lane_stride_of(const Operand& operand) const {
    return operand.in_elements(lanes_take_rows ? operand.row_stride : operand.stride);
  }

  HWY_INLINE std::byte* address_in(const Operand& operand) const {
    return operand.address(segment.item, segment.row, segment.start + first);
  }

  HWY_INLINE bool has_adjacent_floats(const Operand& operand) const {
    return operand.element == Element::float32 &&
           (lanes_take_rows ? operand.row_stride : operand.stride) == sizeof(float);
  }

  HWY_INLINE bool is_in_place(const Operand& operand) const {
    return width == lanes && has_adjacent_floats(operand);
  }

  /// These are copied one by one. A vector that was gathered would stall the load that follows.
  HWY_INLINE bool is_strided_floats(const Operand& operand) const {
    return width == lanes && operand.element == Element::float32 && operand.stride != 0 &&
           operand.row_stride != 0;
  }

  HWY_INLINE bool is_end_of_floats(const Operand& operand) const {
    return vectors == 1 && has_adjacent_floats(operand);
  }

  HWY_INLINE Vectors in_place(const Operand& operand) const {
    return {reinterpret_cast<float*>(address_in(operand)), step_of(operand)};
  }
};

}  // namespace fasttts::detail::loops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
