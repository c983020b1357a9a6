#pragma once

#include <cstdint>

#include "fasttts/alignment/shape.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/half.hpp"

namespace fasttts {
namespace detail {

template <class T>
void write_dense_path(Cpu where, HostView<const std::int32_t, 2> frame_tokens, HostView<T, 3> path);
template <class T>
void write_dense_path(Cuda where, DeviceView<const std::int32_t, 2> frame_tokens,
                      DeviceView<T, 3> path);

}  // namespace detail

/// The one-hot form of an alignment: path[b,f,t] is 1 where frame_tokens[b,f] == t, and else 0.
///
/// `frame_tokens` is [B,F], as `align` writes it. A token outside [0,T), such as the -1 of padding,
/// gives a frame of zeros. `path` is [B,F,T] of float, Float16 or BFloat16, with any strides.
/// Throws `Error` if the shapes disagree. With `Cuda` it is one launch, and does not wait.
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
