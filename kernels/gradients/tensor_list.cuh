// Many tensors as one kernel argument, so that a launch needs no upload and can be captured.
#pragma once

#include "fasttts/gradients/clip.hpp"
#include "simt/simt.cuh"

namespace fasttts::detail {

/// Each block takes a piece of one tensor.
class TensorList {
 public:
  static constexpr int capacity = tensors_per_launch;
  static constexpr int threads = 256;
  static constexpr int piece_size = 64 * threads;
  static constexpr std::int64_t max_size = 1 << 29;  ///< Of an entry. A larger tensor is several.

  bool is_full() const { return count_ == capacity; }
  constexpr int blocks() const { return blocks_; }

  void add(const RealOutput<1, Device>& tensor) {
    const unsigned type = tensor.holds<float>() ? 0 : tensor.holds<Float16>() ? 1 : 2;
    const auto size = static_cast<int>(tensor.extent(0));
    entries_[count_++] = {const_cast<void*>(tensor.data()), blocks_,
                          static_cast<unsigned>(size) << 2 | type};
    blocks_ += ceil_div(size, piece_size);
  }

  /// Calls `use(values, count)` for this block's piece.
  template <class Use>
  FASTTTS_DEVICE void visit_piece(Use use) const {
    int index = 0;
    for (int stride = 128; stride > 0; stride /= 2) {
      if (index + stride < count_ && entries_[index + stride].first_block <= simt::block_index())
        index += stride;
    }
    const Entry entry = entries_[index];
    const int first = (simt::block_index() - entry.first_block) * piece_size;
    const int count = simt::min(static_cast<int>(entry.size_and_type >> 2) - first, piece_size);
    switch (entry.size_and_type & 3) {
      case 0: return use(static_cast<float*>(entry.data) + first, count);
      case 1: return use(static_cast<Float16*>(entry.data) + first, count);
      default: return use(static_cast<BFloat16*>(entry.data) + first, count);
    }
  }

 private:
  struct Entry {
    void* data;
    int first_block;
    unsigned size_and_type;
  };

  Entry entries_[capacity]{};
  int count_ = 0;
  int blocks_ = 0;
};

/// Calls `use(list, first_block)` for lists that together have every element.
template <class Use>
void each_list(const Gradients<Device>& gradients, Use use) {
  TensorList list;
  std::int64_t first_block = 0;
  const auto flush = [&] {
    if (list.blocks() > 0) use(list, first_block);
    first_block += list.blocks();
    list = {};
  };
  for (const auto& gradient : gradients) {
    for (std::int64_t first = 0; first < gradient.extent(0); first += TensorList::max_size) {
      list.add(
          gradient.sliced(0, first, simt::min(first + TensorList::max_size, gradient.extent(0))));
      if (list.is_full()) flush();
    }
  }
  flush();
}

/// Four consecutive elements that belong to one thread. They move as one vector access if they are
/// aligned. The elements that a thread takes do not depend on the alignment, so neither does a sum.
template <class T>
struct Vec4Ref {
  T* values;
  int count;

  FASTTTS_DEVICE bool is_whole() const {
    return count >= 4 && reinterpret_cast<std::uintptr_t>(values) % (4 * sizeof(T)) == 0;
  }

  /// With zeros past the end.
  FASTTTS_DEVICE simt::Pack<T, 4> load() const {
    if (is_whole()) return simt::load(simt::as_pack<4>(values));
    simt::Pack<T, 4> pack;
    FASTTTS_UNROLL
    for (int i = 0; i < 4; ++i) pack[i] = simt::load_if(i < count, values + i, T{});
    return pack;
  }

  FASTTTS_DEVICE void store(simt::Pack<T, 4> pack) const {
    if (is_whole()) return simt::store(simt::as_pack<4>(values), pack);
    FASTTTS_UNROLL
    for (int i = 0; i < 4; ++i) simt::store_if(i < count, values + i, pack[i]);
  }
};

/// Calls `use(vec4, pack)` for each of this thread's groups of four, with four loads in flight at a
/// time.
template <class T, class Use>
FASTTTS_DEVICE void for_each_vec4(T* values, int count, Use use) {
  constexpr int stride = 4 * TensorList::threads;
  for (int first = 4 * simt::thread_index(); first < count; first += 4 * stride) {
    const auto vec4 = [&](int i) {
      return Vec4Ref<T>{values + first + i * stride, count - first - i * stride};
    };
    simt::Pack<T, 4> packs[4];
    FASTTTS_UNROLL
    for (int i = 0; i < 4; ++i) packs[i] = vec4(i).load();
    FASTTTS_UNROLL
    for (int i = 0; i < 4; ++i) use(vec4(i), packs[i]);
  }
}

}  // namespace fasttts::detail
