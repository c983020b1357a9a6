// The definitions for <fasttts/alignment/dense_path.hpp>, and what its CPU and CUDA paths share.
#pragma once

#include <cstdint>
#include <type_traits>

#include "fasttts/alignment/dense_path.hpp"
#include "fasttts/alignment/detail/shape.hpp"

namespace fasttts {
namespace detail {

template <class T>
void write_dense_path(Cpu where, HostView<const std::int32_t, 2> frame_tokens, HostView<T, 3> path);
template <class T>
void write_dense_path(Cuda where, DeviceView<const std::int32_t, 2> frame_tokens,
                      DeviceView<T, 3> path);

}  // namespace detail

template <class Where, class T>
void dense_path(Where where, View<const std::int32_t, 2, SpaceOf<Where>> frame_tokens,
                View<T, 3, SpaceOf<Where>> path) {
  static_assert(detail::is_real<T> && !std::is_const_v<T>,
                "path must be writable float, Float16 or BFloat16");
  const detail::Check check("dense_path");
  detail::check_alignment_shape(check, path.shape());
  check.input("frame_tokens", frame_tokens);
  check.output("path", path, {frame_tokens.extent(0), frame_tokens.extent(1), path.extent(2)});
  if (path.size() > 0) detail::write_dense_path(where, frame_tokens, path);
}

}  // namespace fasttts
