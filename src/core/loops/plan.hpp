// Turns an operation's operands into a job, and places its partial sums in the workspace.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>

#include "core/loops/job.hpp"
#include "core/loops/operands.hpp"
#include "fasttts/core/detail/carver.hpp"
#include "fasttts/core/detail/check.hpp"

namespace fasttts::detail::loops {

/// The most that an extent, a stride or the number of segments may be. So many floats take just
/// under 2 GiB.
inline constexpr std::int64_t max_size = (std::int64_t{1} << 29) - 1;

/// Adds up partial sums: its input is [items,rows,terms], and its output is [items,rows,1].
using SumJob = Job<1, 1>;

template <int inputs_count, int outputs_count>
struct Plan {
  Job<inputs_count, outputs_count> job;

  /// For each output that is the sum of several segments, the job that adds those afterwards.
  std::array<std::optional<SumJob>, outputs_count> sums;
};

template <class AnyTensor>
bool is_absent(const AnyTensor& view) {
  return view.data() == nullptr || view.extent(0) * view.extent(1) * view.extent(2) == 0;
}

template <class AnyTensor>
Operand operand_of(const Check& check, const AnyTensor& view, const Shape<3>& shape) {
  if (is_absent(view)) return {};
  Operand operand{static_cast<std::byte*>(const_cast<void*>(view.data()))};
  operand.element = view.template holds<float>()     ? Element::float32
                    : view.template holds<Float16>() ? Element::float16
                                                     : Element::bfloat16;
  const auto stride_of = [&](int axis) {
    check.that(view.extent(axis) == 1 || view.extent(axis) == shape[axis], "a tensor of shape ",
               Printed<3>{view.shape()}, " cannot be broadcast to ", Printed<3>{shape});
    const std::int64_t stride = view.extent(axis) == 1 ? 0 : view.stride(axis);
    check.range("a stride", stride, -max_size, max_size);
    return static_cast<std::int32_t>(stride * operand.element_bytes());
  };
  operand.item_stride = stride_of(0);
  operand.row_stride = stride_of(1);
  operand.stride = stride_of(2);
  return operand;
}

/// A row-wise functor needs whole rows. Otherwise a segment is what a warp, or an eighth of each of
/// a block's warps, covers in a few steps.
inline Partition partition_of(const Check& check, const Shape<3>& shape, bool is_row_wise,
                              bool lanes_take_rows) {
  for (const std::int64_t extent : shape) check.range("an extent", extent, 0, max_size);
  const auto length = static_cast<int>(shape[2]);
  const int segment_length = is_row_wise ? std::max(length, 1) : lanes_take_rows ? 128 : 1024;
  const int segments = std::max(ceil_div(length, segment_length), 1);
  check.that(shape[0] * shape[1] <= max_size / segments, "the shape ", Printed<3>{shape},
             " is too large: it has more than ", max_size, " rows or segments of rows");
  return {static_cast<int>(shape[0]),
          static_cast<int>(shape[1]),
          length,
          segments,
          segment_length,
          lanes_take_rows};
}

/// Points `output` at partial sums in the workspace, and returns the job that adds them up. The
/// terms of each of the output's elements are contiguous.
inline SumJob through_workspace(Operand& output, const Shape<3>& kept, const Partition& partition,
                                Carver& carver) {
  const auto items = static_cast<int>(kept[0]);
  const auto rows = static_cast<int>(kept[1]);
  const int terms = partition.tasks() / (items * rows);
  auto* partial = reinterpret_cast<std::byte*>(carver.take<float>(partition.tasks()));
  const auto partials = [&](int item_stride, int row_stride) {
    constexpr int bytes = sizeof(float);
    return Operand{partial, item_stride * bytes, row_stride * bytes, bytes};
  };
  const SumJob sum{{partials(rows * terms, terms)},
                   {output},
                   {items, rows, terms, 1, std::max(terms, 1), false}};
  const int segments = partition.segments;
  const bool is_for_each_channel = items < partition.items && rows == partition.rows;
  output = is_for_each_channel ? partials(segments, terms)
                               : partials(partition.rows * segments, segments);
  return sum;
}

/// Whether the rows of a [items,rows,length] view are closer in memory than the elements of a row.
template <class AnyTensor>
bool has_adjacent_rows(const AnyTensor& view) {
  return view.extent(1) > 1 &&
         (view.extent(2) == 1 || std::abs(view.stride(1)) < std::abs(view.stride(2)));
}

/// Throws `Error` if the operands do not fit their shape or exceed a limit. With `drops`, the
/// axes keep their places, on which a dropout mask depends.
template <int inputs_count, int outputs_count, class Space>
Plan<inputs_count, outputs_count> plan_of(const Check& check,
                                          Operands<inputs_count, outputs_count, Space> operands,
                                          bool is_row_wise, Carver& carver, bool drops = false) {
  auto& [shape, inputs, outputs, mask, keeps_axes] = operands;
  const auto is_sum = [&operands](const RealOutput<3, Space>& output) {
    return !is_absent(output) && output.shape() != operands.shape;
  };

  // With no sums, the axes are alike, and contiguous rows can move as vectors.
  bool lanes_take_rows = has_adjacent_rows(inputs[0]);
  const bool may_swap = !is_row_wise && !drops && !keeps_axes;
  if (lanes_take_rows && may_swap && std::none_of(outputs.begin(), outputs.end(), is_sum)) {
    std::swap(shape[1], shape[2]);
    for (auto& input : inputs) input = input.transposed(1, 2);
    for (auto& output : outputs) output = output.transposed(1, 2);
    mask = mask.transposed(1, 2);
    lanes_take_rows = false;
  }

  Plan<inputs_count, outputs_count> plan;
  auto& job = plan.job;
  job.partition = partition_of(check, shape, is_row_wise, lanes_take_rows);
  for (int i = 0; i < inputs_count; ++i) job.inputs[i] = operand_of(check, inputs[i], shape);
  job.inputs[job.mask] = operand_of(check, mask, shape);
  for (int i = 0; i < outputs_count; ++i) {
    job.outputs[i] = operand_of(check, outputs[i], shape);
    if (!is_sum(outputs[i])) {
      if (!is_absent(outputs[i])) job.wholes |= 1U << i;
      continue;
    }
    const Shape<3>& kept = outputs[i].shape();
    check.that(kept[2] == 1, "an output of shape ", Printed<3>{kept}, " cannot hold sums of ",
               Printed<3>{shape}, ", since its last extent is not 1");
    job.sums |= 1U << i;
    if (kept[0] * kept[1] != job.partition.tasks())
      plan.sums[i] = through_workspace(job.outputs[i], kept, job.partition, carver);
  }
  return plan;
}

}  // namespace fasttts::detail::loops
