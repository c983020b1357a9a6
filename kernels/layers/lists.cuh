// What the kernels on lists of tensors share. The shared loops take about 20 tensors in a launch,
// and have no constant for each, so these kernels describe a tensor in fewer bytes.
#pragma once

#include <cstdint>
#include <cstdio>

#include "core/loops/plan.hpp"
#include "core/loops/quad.cuh"
#include "simt/launch.cuh"

namespace fasttts::detail::lists {

/// The elements of a row that one thread holds, in fours. If the row's length is a multiple of
/// four, each four are neighbors, and so may move as a vector. Otherwise they are a team apart. The
/// choice uses no address, so nor does the order of a sum.
struct Share {
  int first;
  int team_size;
  int length;

  static constexpr bool has_quads(int length) { return length % loops::quad_size == 0; }

  /// The share of a team's `member`, if the team starts at the element `start`.
  static constexpr Share of(int start, int member, int team_size, int length) {
    return {start + member * (has_quads(length) ? loops::quad_size : 1), team_size, length};
  }

  constexpr loops::Quads quads() const { return {first, loops::quad_size * team_size, length}; }

  constexpr int index(int slot) const {
    return quads().start(slot / loops::quad_size) +
           slot % loops::quad_size * (has_quads(length) ? 1 : team_size);
  }

  constexpr bool has(int slot) const { return loops::is_below(index(slot), length); }
};

/// A checked [rows,length] view, which may be absent.
class Rows {
  /// Hiding the first index stops the compiler from keeping every slot's in a register.
  FASTTTS_DEVICE auto accesses(int row, Share share) const {
    share.first = simt::opaque(share.first);
    return [share, start = start_of(row), stride = stride_ * bytes()](int slot) {
      return loops::Access{share.has(slot), simt::indexed(start, share.index(slot), stride)};
    };
  }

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
  FASTTTS_DEVICE void load(int row, Share share, float (&values)[count]) const {
    FASTTTS_UNROLL
    for (float& value : values) value = 0;
    if (!is_present()) return;
    if (holds_vectors(row, share)) {
      loops::fetch_vectors(element(), start_of(row), share.quads(), values);
      loops::widen<true>(element(), values);
    } else {
      loops::load_each(element(), accesses(row, share), values);
    }
  }

  /// Stores the values that lie within the row, if the view is present.
  template <int count>
  FASTTTS_DEVICE void store(int row, Share share, const float (&values)[count]) const {
    if (!is_present()) return;
    if (holds_vectors(row, share)) {
      loops::store_vectors(element(), start_of(row), share.quads(), values);
    } else {
      loops::store_each(element(), accesses(row, share), values);
    }
  }

  /// These two are for a view that is present, and [rows,1].
  FASTTTS_DEVICE float load(int row) const { return loops::load_one(element(), start_of(row)); }

  FASTTTS_DEVICE void store(int row, float value) const {
    loops::store_one(element(), start_of(row), value);
  }

 private:
  constexpr loops::Element element() const {
    return is_wide_      ? loops::Element::float32
           : is_float16_ ? loops::Element::float16
                         : loops::Element::bfloat16;
  }

  constexpr int bytes() const { return is_wide_ ? 4 : 2; }

  FASTTTS_DEVICE std::byte* start_of(int row) const {
    return simt::indexed(static_cast<std::byte*>(data_), row, row_stride_ * bytes());
  }

  FASTTTS_DEVICE bool holds_vectors(int row, Share share) const {
    return Share::has_quads(share.length) && stride_ == 1 &&
           loops::misalignment<loops::quad_size>(element(), start_of(row)) == 0;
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
