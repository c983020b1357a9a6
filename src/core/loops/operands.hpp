// What an operation tells the shared loops: the kind of its functor, and its tensors.
#pragma once

#include <array>

#include "fasttts/core/any_view.hpp"

namespace fasttts::detail::loops {

/// The base of a functor whose `forward` and `backward` take one `Real` for each input, and return
/// a `std::array` with one for each output.
///
/// `Real` is a float on a GPU and a SIMD vector on a CPU. It has the four arithmetic operators,
/// which also take floats, and `abs`, `sqrt`, `tanh` and `sigmoid`.
struct Elementwise {
  static constexpr bool is_row_wise = false;
};

/// The base of a functor whose `forward` and `backward` take a `row`, which runs along the last
/// axis. To work along another axis, transpose the views.
///
///     row.length()         The number of elements, masked or not, as a float.
///     row.sum(term)        The sum of `term(inputs...)` where the mask is not zero.
///     row.write(formula)   Writes the array `formula(inputs...)` to the first outputs.
///     row.store(k, value)  Writes one value for the whole row to output k, whose length is 1.
///
/// The mask multiplies only what `write` writes.
struct RowWise {
  static constexpr bool is_row_wise = true;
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
};

}  // namespace fasttts::detail::loops
