// How an operation divides its workspace.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fasttts/core/detail/arithmetic.hpp"
#include "fasttts/core/view.hpp"
#include "fasttts/core/workspace.hpp"

namespace fasttts::detail {

/// Cuts aligned arrays out of a block of memory. With no memory it only measures, so one routine
/// both sizes a workspace and carves it, and the two cannot disagree.
class Carver {
 public:
  static constexpr std::int64_t alignment = 256;  // What cuBLAS asks for.

  Carver() = default;
  explicit Carver(std::byte* memory)
      : base_(memory + (alignment - bit_cast<std::uintptr_t>(memory) % alignment) % alignment) {}

  template <class T>
  T* take(std::int64_t count) {
    const std::int64_t offset = used_;
    used_ += round_up(count * std::int64_t{sizeof(T)}, alignment);
    return base_ == nullptr ? nullptr : reinterpret_cast<T*>(base_ + offset);
  }

  /// The size of a block, at any address, that holds everything taken so far.
  std::int64_t bytes() const { return used_ == 0 ? 0 : used_ + alignment; }

 private:
  std::byte* base_ = nullptr;
  std::int64_t used_ = 0;
};

/// A dense array.
template <class T, int Rank, class Space>
View<T, Rank, Space> take_array(Carver& carver, const Shape<Rank>& shape) {
  return {carver.take<T>(View<T, Rank, Space>(nullptr, shape).size()), shape};
}

}  // namespace fasttts::detail
