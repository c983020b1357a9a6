// What the kernels on lists of tensors share. The shared loops take about 20 tensors in a launch,
// and have no constant for each, so these kernels describe a tensor in fewer bytes.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstring>

#include "core/loops/plan.hpp"
#include "simt/launch.cuh"

namespace fasttts::detail::lists {

/// The elements of a row that one thread holds: `first`, and others `step` apart. They may overhang
/// either end of the row.
struct Slots {
  int first;
  int step;
  int length;

  constexpr bool has(int slot) const {
    return static_cast<unsigned>(first + slot * step) < static_cast<unsigned>(length);
  }
};

/// A checked [rows,length] view, which may be absent.
class Rows {
 public:
  Rows() = default;

  template <class AnyTensor>
  explicit Rows(const AnyTensor& view)
      : data_(const_cast<void*>(view.data())),
        row_stride_(view.extent(0) > 1 ? static_cast<int>(view.stride(0)) : 0),
        stride_(view.extent(1) > 1 ? static_cast<int>(view.stride(1)) : 0),
        is_wide_(view.template holds<float>()),
        is_float16_(view.template holds<Float16>()) {}

  constexpr bool is_present() const { return data_ != nullptr; }

  /// What is absent, or outside the row, reads as zero.
  template <int count>
  FASTTTS_DEVICE void load(int row, Slots slots, float (&values)[count]) const {
    if (!is_present()) slots.length = 0;
    visit(row, slots, [&](const auto* from, std::int64_t step) {
      using T = std::decay_t<decltype(*from)>;
      using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint16_t>;
      // Nothing is converted until every load is in flight.
      std::uint32_t words[count];
      FASTTTS_UNROLL
      for (int slot = 0; slot < count; ++slot) {
        const auto* address = reinterpret_cast<const Word*>(from + slot * step);
        words[slot] = slots.has(slot) ? std::uint32_t{simt::load(address)} : 0U;
      }
      FASTTTS_UNROLL
      for (int slot = 0; slot < count; ++slot) {
        if constexpr (sizeof(T) == 4) {
          std::memcpy(&values[slot], &words[slot], sizeof(float));
        } else {
          T half;
          half.bits = words[slot];
          values[slot] = simt::to_float(half);
        }
      }
    });
  }

  /// Stores `value(slot)` in each slot within the row, if the view is present.
  template <int count, class Value>
  FASTTTS_DEVICE void store(int row, Slots slots, const Value& value) const {
    if (!is_present()) return;
    visit(row, slots, [&](auto* to, std::int64_t step) {
      using T = std::decay_t<decltype(*to)>;
      FASTTTS_UNROLL
      for (int slot = 0; slot < count; ++slot)
        simt::store_if(slots.has(slot), to + slot * step, simt::from_float<T>(value(slot)));
    });
  }

 private:
  /// Calls `use` with the first slot's address and the distance to the next. Hiding the step stops
  /// the compiler from keeping every slot's offset in registers.
  template <class Use>
  FASTTTS_DEVICE void visit(int row, Slots slots, const Use& use) const {
    const std::int64_t start =
        std::int64_t{row} * row_stride_ + std::int64_t{slots.first} * stride_;
    const std::int64_t step = std::int64_t{simt::opaque(slots.step)} * stride_;
    if (is_wide_) {
      use(static_cast<float*>(data_) + start, step);
    } else if (is_float16_) {
      use(static_cast<Float16*>(data_) + start, step);
    } else {
      use(static_cast<BFloat16*>(data_) + start, step);
    }
  }

  void* data_;
  int row_stride_;
  int stride_ : 30;
  unsigned is_wide_ : 1;
  unsigned is_float16_ : 1;
};

/// The jobs of one launch. Each takes a run of blocks, which may be empty.
template <class Job, int capacity>
struct Jobs {
  Job jobs[capacity];
  int first_blocks[capacity + 1];
  int count;

  int blocks() const { return first_blocks[count]; }
  bool is_full() const { return count == capacity; }

  void add(const char* operation, const Job& job, std::int64_t job_blocks) {
    const std::int64_t end = blocks() + job_blocks;
    Check(operation).range("the number of blocks", end, 0, INT32_MAX);
    jobs[count++] = job;
    first_blocks[count] = static_cast<int>(end);
  }

  /// The position of the job to which this block belongs.
  FASTTTS_DEVICE int find() const {
    static_assert(capacity <= 128);
    int job = 0;
    for (int step = 64; step > 0; step /= 2) {
      if (job + step < count && first_blocks[job + step] <= simt::block_index()) job += step;
    }
    return job;
  }
};

template <class Kernel>
void launch(const char* operation, Cuda where, int blocks, const Kernel& kernel) {
  static_assert(sizeof(Kernel) <= 4096, "CUDA allows no more bytes of arguments");
  if (blocks == 0) return;
  char name[80];
  std::snprintf(name, sizeof name, "fasttts::%s", operation);
  const NvtxRange range(name);
  simt::launch(operation, where, {blocks, Kernel::max_threads, Kernel::shared_bytes}, kernel);
}

}  // namespace fasttts::detail::lists
