// Owned memory, for programs that have no tensor type of their own. Operations never need it.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <type_traits>

#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/detail/check.hpp"
#include "fasttts/core/detail/memory.hpp"
#include "fasttts/core/view.hpp"

namespace fasttts {

/// A dense, uninitialised array on the host or on the current GPU. It can be moved, not copied.
/// Making or destroying one on a GPU may wait for the device, so keep that out of a training step.
template <class T, int Rank, class Space>
class Array {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Array() = default;

  /// Throws `Error` for a negative extent or a GPU with too little memory.
  explicit Array(const Shape<Rank>& shape) : shape_(shape) {
    std::int64_t bytes = sizeof(T);
    for (const std::int64_t extent : shape) {
      const std::int64_t most = std::numeric_limits<std::int64_t>::max() / (bytes > 0 ? bytes : 1);
      detail::Check("Array").range("an extent", extent, 0, most);
      bytes *= extent;
    }
    if (bytes > 0) memory_.reset(static_cast<T*>(detail::allocate(Space{}, bytes)));
  }

  View<T, Rank, Space> view() { return {memory_.get(), shape_}; }
  View<const T, Rank, Space> view() const { return {memory_.get(), shape_}; }

 private:
  struct Release {
    void operator()(T* memory) const noexcept { detail::release(Space{}, memory); }
  };

  std::unique_ptr<T, Release> memory_;
  Shape<Rank> shape_{};
};

/// Copies between contiguous views of one shape, in either memory space. With `Cuda` the copy is
/// queued on the stream: call `synchronize` before you read a host destination.
template <class Where, class From, class T, int Rank, class FromSpace, class ToSpace>
void copy(Where where, View<From, Rank, FromSpace> from, View<T, Rank, ToSpace> to) {
  static_assert(std::is_same_v<std::remove_const_t<From>, T>, "copy does not convert elements");
  static_assert(std::is_same_v<Where, Cuda> ||
                    (std::is_same_v<FromSpace, Host> && std::is_same_v<ToSpace, Host>),
                "copy device memory with Cuda");
  const detail::Check check("copy");
  check.input("from", from);
  check.output("to", to, from.shape());
  check.that(from.is_contiguous(), "from must be contiguous");
  check.that(to.is_contiguous(), "to must be contiguous");
  if (to.size() > 0) detail::copy_bytes(where, from.data(), to.data(), to.size() * sizeof(T));
}

}  // namespace fasttts
