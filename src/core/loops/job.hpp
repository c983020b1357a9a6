// The compact form in which a pass reaches a CPU thread or a kernel.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "fasttts/core/half.hpp"

namespace fasttts::detail::loops {

enum class Element : std::int32_t { float32, float16, bfloat16 };

/// Calls `use` with `address` as a pointer to the elements' type.
template <class Use>
constexpr auto visit(Element element, void* address, Use use) {
  if (element == Element::float32) return use(static_cast<float*>(address));
  if (element == Element::float16) return use(static_cast<Float16*>(address));
  return use(static_cast<BFloat16*>(address));
}

/// One tensor. Its strides are in bytes, and are 0 along the axes on which it is broadcast. They
/// have 32 bits so that a list fits in a kernel's arguments, and offsets are computed in 64.
struct Operand {
  std::byte* data = nullptr;
  std::int32_t item_stride = 0;
  std::int32_t row_stride = 0;
  std::int32_t stride = 0;  ///< Between elements, or for a sum, between segments.
  Element element = Element::float32;

  constexpr int element_bytes() const { return element == Element::float32 ? 4 : 2; }

  constexpr std::int64_t in_elements(std::int32_t bytes) const {
    return element == Element::float32 ? bytes / 4 : bytes / 2;
  }

  constexpr std::byte* address(int item, int row, int index) const {
    return data + (std::int64_t{item} * item_stride + std::int64_t{row} * row_stride +
                   std::int64_t{index} * stride);
  }

  template <class Use>
  constexpr auto visit(void* address, Use use) const {
    return loops::visit(element, address, use);
  }
};

/// A run of one row's elements. It is the unit of work, and has one partial sum for each output.
struct Segment {
  int item;
  int row;
  int index;  ///< Among the segments of its row.
  int start;  ///< Its first element.
  int length;

  constexpr std::byte* start_in(const Operand& operand) const {
    return operand.address(item, row, start);
  }
  constexpr std::byte* sum_in(const Operand& operand) const {
    return operand.address(item, row, index);
  }
};

/// For numbers that are not negative, which a GPU divides in fewer instructions.
constexpr int quotient(unsigned dividend, unsigned divisor) {
  return static_cast<int>(dividend / divisor);
}

/// How a pass is cut into segments.
struct Partition {
  int items;
  int rows;
  int length;
  int segments;  ///< In each row.
  int segment_length;

  /// Whether neighboring rows are closer in memory than a row's elements. Neighboring lanes then
  /// take neighboring rows.
  bool lanes_take_rows;

  /// The number of tasks, if each takes one segment of `group` neighboring rows.
  constexpr int tasks(int group = 1) const { return items * segments * groups(group); }

  /// The segment of the task's first row.
  constexpr Segment segment(int task, int group = 1) const {
    const int band = quotient(task, groups(group));
    const int item = segments == 1 ? band : quotient(band, segments);
    const int index = band - item * segments;
    const int start = index * segment_length;
    const int rest = length - start;
    return {item, (task - band * groups(group)) * group, index, start,
            rest < segment_length ? rest : segment_length};
  }

 private:
  constexpr int groups(int group) const { return quotient(rows + group - 1, group); }
};

template <int inputs_count, int outputs_count>
struct Job {
  static constexpr int operands = inputs_count + outputs_count;
  static constexpr int mask = inputs_count;  ///< The mask is the last of the inputs.

  Operand inputs[inputs_count + 1];
  Operand outputs[outputs_count];
  Partition partition;
  std::uint32_t sums = 0;    ///< Bit k is set if output k is a sum.
  std::uint32_t wholes = 0;  ///< Bit k is set if output k is present, and is not a sum.

  static_assert(outputs_count <= 32);
  constexpr bool is_sum(int output) const { return (sums >> output & 1) != 0; }
  constexpr bool is_whole(int output) const { return (wholes >> output & 1) != 0; }
};

/// As many jobs as one launch takes. They travel as the kernel's argument, so a launch needs no
/// upload and can be captured in a graph.
template <class AnyJob, int wanted = 1024>
struct JobList {
  using Job = AnyJob;

  /// CUDA allows 4,096 bytes of arguments. The rest is for the functor and the blocks' offsets.
  static constexpr int capacity = std::min<int>(wanted, 3968 / (sizeof(AnyJob) + sizeof(int)));

  AnyJob jobs[capacity];
  int count = 0;
};

}  // namespace fasttts::detail::loops
