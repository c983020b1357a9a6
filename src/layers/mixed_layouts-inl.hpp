// The CPU back end of mixed_layouts.hpp. Included once for each SIMD target.
#if defined(FASTTTS_LAYERS_MIXED_LAYOUTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTTTS_LAYERS_MIXED_LAYOUTS_INL
#undef FASTTTS_LAYERS_MIXED_LAYOUTS_INL
#else
#define FASTTTS_LAYERS_MIXED_LAYOUTS_INL
#endif

#include <hwy/highway.h>

#include "core/loops/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fasttts::detail::loops::HWY_NAMESPACE {

/// Up to a vector's worth of channels and of frames. Its values are a vector for each channel.
struct Square {
  using Values = Vector[lanes];

  int item;
  int channel;
  int frame;
  int channels;
  int frames;

  /// Outside the tensor it gives zeros. An absent operand reads as `otherwise`.
  HWY_INLINE void read(const Operand& operand, float otherwise, Values& values) const {
    if (!moves_whole_vectors(operand)) return read_any(operand, otherwise, values);
    const std::byte* from = operand.address(item, channel, frame);
    for (int i = 0; i < lanes; ++i)
      values[i] = load_floats(reinterpret_cast<const float*>(from + i * step_in(operand)));
    fetch_later_square(operand, from);
    if (is_transposed(operand)) transpose(values);
  }

  HWY_INLINE void write(const Operand& operand, Values& values) const {
    if (operand.data == nullptr) return;
    if (!moves_whole_vectors(operand)) return write_any(operand, values);
    if (is_transposed(operand)) transpose(values);
    std::byte* to = operand.address(item, channel, frame);
    for (int i = 0; i < lanes; ++i)
      store_floats(values[i], reinterpret_cast<float*>(to + i * step_in(operand)));
    fetch_later_square(operand, to);
  }

 private:
  static bool is_transposed(const Operand& operand) { return operand.row_stride == sizeof(float); }

  static std::int64_t step_in(const Operand& operand) {
    return is_transposed(operand) ? operand.stride : operand.row_stride;
  }

  /// A band has more rows in more tensors than the processor follows by itself.
  static HWY_INLINE void fetch_later_square(const Operand& operand, const std::byte* start) {
    constexpr std::int64_t frames_ahead = 32;
    for (int i = 0; i < lanes; ++i)
      prefetch(start, frames_ahead * operand.stride + i * step_in(operand));
  }

  bool moves_whole_vectors(const Operand& operand) const {
    return channels == lanes && frames == lanes && operand.element == Element::float32 &&
           (is_transposed(operand) || operand.stride == sizeof(float));
  }

  HWY_NOINLINE void read_any(const Operand& operand, float otherwise, Values& values) const {
    const auto row = [&](int i) HWY_ATTR {
      const auto repeated = [&](float value) HWY_ATTR {
        return hn::IfThenElseZero(hn::FirstN(floats, frames), splat(value));
      };
      if (operand.data == nullptr) return repeated(otherwise);
      return operand.visit(operand.address(item, channel + i, frame),
                           [&](const auto* from) HWY_ATTR {
                             if (operand.stride == 0) return repeated(static_cast<float>(*from));
                             return load_floats(from, operand.in_elements(operand.stride), frames);
                           });
    };
    for (int i = 0; i < lanes; ++i)
      values[i] = i >= channels ? splat(0) : i > 0 && operand.row_stride == 0 ? values[0] : row(i);
  }

  HWY_NOINLINE void write_any(const Operand& operand, const Values& values) const {
    for (int i = 0; i < channels; ++i) {
      operand.visit(operand.address(item, channel + i, frame), [&](auto* to) HWY_ATTR {
        store_floats(values[i], to, operand.in_elements(operand.stride), frames);
      });
    }
  }
};

template <class Formula, std::size_t... k>
HWY_INLINE auto apply_to_row(const Formula& formula, const Square::Values* inputs, int row,
                             std::index_sequence<k...> /*inputs*/) {
  return formula(Real(inputs[k][row])...);
}

/// Runs `formula` over the segment `band` of `count` neighboring rows. With `sums`, each output is
/// an array of floats, and its element `task` gets the total.
template <bool sums, class Formula, int inputs_count, int outputs_count>
HWY_FLATTEN void run_band(Target /*target*/, std::bool_constant<sums> /*sums*/,
                          const Formula& formula, const Job<inputs_count, outputs_count>& job,
                          const Segment& band, int count, int task) {
  Vector totals[outputs_count];
  for (Vector& total : totals) total = splat(0);
  for (int frame = 0; frame < band.length; frame += lanes) {
    Vector parts[outputs_count];
    for (Vector& part : parts) part = splat(0);
    for (int row = 0; row < count; row += lanes) {
      const Square square{band.item, band.row + row, band.start + frame,
                          std::min(count - row, lanes), std::min(band.length - frame, lanes)};
      Square::Values inputs[inputs_count + 1];
      for (int k = 0; k <= inputs_count; ++k)
        square.read(job.inputs[k], k == job.mask ? 1 : 0, inputs[k]);
      Square::Values results[outputs_count];
      for (int i = 0; i < lanes; ++i) {
        const auto found =
            apply_to_row(formula, inputs, i, std::make_index_sequence<inputs_count>());
        const Vector mask = inputs[job.mask][i];
        for (int k = 0; k < outputs_count; ++k)
          results[k][i] = hn::IfThenZeroElse(hn::Eq(mask, splat(0)), hn::Mul(found[k].value, mask));
      }
      for (int k = 0; k < outputs_count; ++k) {
        if constexpr (sums) {
          for (const Vector& result : results[k]) parts[k] = hn::Add(parts[k], result);
        } else {
          square.write(job.outputs[k], results[k]);
        }
      }
    }
    for (int k = 0; sums && k < outputs_count; ++k) totals[k] = hn::Add(totals[k], parts[k]);
  }
  for (int k = 0; sums && k < outputs_count; ++k)
    reinterpret_cast<float*>(job.outputs[k].data)[task] =
        hn::GetLane(hn::SumOfLanes(floats, totals[k]));
}

}  // namespace fasttts::detail::loops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
