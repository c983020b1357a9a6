// What kernels include: the primitives, and the few things that are built on them.
#pragma once

#include <cmath>
#include <cstdint>

#include "fasttts/core/detail/arithmetic.hpp"
#include "simt/primitives.cuh"

namespace fasttts::simt {

inline constexpr int warp_size = 32;

FASTTTS_DEVICE int lane_index() { return thread_index() & (warp_size - 1); }

/// The shuffle tells the compiler that branches on the result never split a warp.
FASTTTS_DEVICE int warp_index() { return shuffle(thread_index() / warp_size, 0); }

/// `count` elements that move as one vector access.
template <class T, int count>
struct alignas(sizeof(T) * count) Pack {
  T values[count];

  constexpr T& operator[](int index) { return values[index]; }
  constexpr const T& operator[](int index) const { return values[index]; }
};

template <int count, class T>
FASTTTS_DEVICE const Pack<T, count>* as_pack(const T* address) {
  return reinterpret_cast<const Pack<T, count>*>(address);
}

template <int count, class T>
FASTTTS_DEVICE Pack<T, count>* as_pack(T* address) {
  return reinterpret_cast<Pack<T, count>*>(address);
}

// std::min and std::max take references, and device code cannot refer to a host constant.
template <class T>
constexpr T min(T a, detail::NonDeduced<T> b) {
  return b < a ? b : a;
}

template <class T>
constexpr T max(T a, detail::NonDeduced<T> b) {
  return a < b ? b : a;
}

/// An array in dynamic shared memory. The launcher places it, and the kernel asks where it is.
template <class T>
struct SharedArray {
  int offset;

  FASTTTS_DEVICE T* get() const { return reinterpret_cast<T*>(shared_memory() + offset); }
};

/// Lays out a block's shared memory on the host, so that size and offsets cannot disagree.
class SharedLayout {
 public:
  template <class T>
  SharedArray<T> take(std::int64_t count) {
    const SharedArray<T> array{static_cast<int>(bytes_)};
    bytes_ += detail::round_up(count * std::int64_t{sizeof(T)}, 16);
    return array;
  }

  std::int64_t bytes() const { return bytes_; }

 private:
  std::int64_t bytes_ = 0;
};

}  // namespace fasttts::simt
