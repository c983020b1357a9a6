// What an operation tells the shared loops: the kind of its functor, and its tensors.
#pragma once

#include <array>

#include "core/loops/dropout.hpp"
#include "fasttts/core/any_view.hpp"

namespace fasttts::detail::loops {

struct FunctorDefaults {
  static constexpr bool is_row_wise = false;
  static constexpr int dropout_count = 0;

  /// A kernel's registers are bounded by its number of operands. If ptxas reports a spill, the
  /// functor asks for more by redefining this, in steps of 8.
  static constexpr int extra_registers = 0;

  /// Whether a GPU has a second kernel, for contiguous tensors. A functor whose tensors are always
  /// small does without, and saves the time to compile it.
  static constexpr bool has_vector_kernel = true;

  /// Whether that kernel also serves a forward pass with sums, which take registers.
  static constexpr bool has_forward_sums = false;
};

/// The base of a functor whose `forward` and `backward` take one `Real` for each input, and return
/// a `std::array` with one for each output.
///
/// `Real` is a float on a GPU and a SIMD vector on a CPU. It has the arithmetic operators, which
/// also take floats, and `abs`, `sqrt`, `rsqrt`, `exp`, `log`, `log1p`, `softplus`, `erf`, `tanh`,
/// `sigmoid`, `min` and `max`. All of them pass a NaN on. A formula cannot branch on a `Real`: a
/// comparison gives a `Condition`, which has `&&`, `||` and `!`, for `select(condition, a, b)`.
struct Elementwise : FunctorDefaults {};

/// Its `forward` and `backward` take the factor of each of the `dropouts` after their inputs.
template <int count = 1>
struct ElementwiseWithDropout {
  static constexpr bool is_row_wise = false;
  static constexpr bool has_vector_kernel = true;
  static constexpr bool has_forward_sums = false;
  static constexpr int dropout_count = count;
  static constexpr int extra_registers = 8 * count;

  std::array<Dropout, count> dropouts;
};

/// The base of a functor whose `forward` and `backward` take a `row`, which runs along the last
/// axis. To work along another axis, transpose the views.
///
///     row.length()         The number of elements, masked or not, as a float.
///     row.sum(term)        The sum of `term(inputs...)` where the mask is not zero.
///     row.write(formula)   Writes the array `formula(inputs...)` to the first outputs.
///     row.store(k, value)  Writes one value for the whole row to output k, whose length is 1.
///
/// The mask multiplies only what `write` writes. `sum` and `write` may be given a `Dropout` as a
/// second argument, and their function then takes its factor after the inputs.
struct RowWise : FunctorDefaults {
  static constexpr bool is_row_wise = true;

  /// A functor that uses only `row.write` may set it.
  static constexpr bool has_vector_kernel = false;
};

/// The tensors of one pass over `shape`, which is [items,rows,length]. They may have any strides
/// and any mix of real types. An absent input is zero, and an absent output is not written.
///
/// An input is broadcast along each axis on which its extent is 1. An output is summed along each
/// such axis, and the last axis must be one of them. So an output [B,C,1] has a sum for each row,
/// [1,C,1] has one for each channel, and [1,1,1] has the total. The order of a sum depends on the
/// shape, and on which axis of the first input is closest to contiguous. It does not depend on
/// addresses or on the number of threads.
template <int inputs_count, int outputs_count, class Space>
struct Operands {
  Shape<3> shape;
  std::array<RealInput<3, Space>, inputs_count> inputs;
  std::array<RealOutput<3, Space>, outputs_count> outputs;

  /// It multiplies each result, before any sum. Where it is zero the result is zero, whatever the
  /// inputs hold. It is broadcast like an input, and an absent mask is one.
  RealInput<3, Space> mask = {};

  /// Unless this is set, a pass whose rows are adjacent may swap its last two axes.
  bool keeps_axes = false;
};

}  // namespace fasttts::detail::loops
