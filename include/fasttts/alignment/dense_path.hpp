#pragma once

#include <cstdint>

#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/half.hpp"
#include "fasttts/core/view.hpp"

namespace fasttts {

/// The one-hot form of an alignment: path[b,f,t] is 1 where frame_tokens[b,f] == t, and else 0.
///
/// `frame_tokens` is [B,F], as `align` writes it. A token outside [0,T), such as the -1 of padding,
/// gives a frame of zeros. `path` is [B,F,T] of float, Float16 or BFloat16, with any strides.
/// Throws `Error` if the shapes disagree. With `Cuda` it is one launch, and does not wait.
template <class Where, class T>
void dense_path(Where where, View<const std::int32_t, 2, SpaceOf<Where>> frame_tokens,
                View<T, 3, SpaceOf<Where>> path);

}  // namespace fasttts

#include "fasttts/alignment/detail/dense_path.hpp"
