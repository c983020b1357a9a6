#pragma once

#include "fasttts/core/any_view.hpp"
#include "fasttts/core/cpu.hpp"
#include "fasttts/core/cuda.hpp"
#include "fasttts/core/lengths.hpp"
#include "fasttts/core/status.hpp"

namespace fasttts {

/// A window of S frames from each item: segments[b,c,i] = values[b,c,offsets[b] + i].
///
/// `values` is [B,C,F], `offsets` is [B] and `segments` is [B,C,S], with any strides. A window must
/// lie within its item, except that an item shorter than S may be taken from offset 0, and is then
/// followed by zeros. Any other offset gives `Status::bad_offset` and zeros. `status` is optional.
/// Throws `Error` if shapes disagree or F is over 2e9. With `Cuda` it is one launch, and does not
/// wait.
template <class Where>
void slice_segments(Where where, RealInput<3, SpaceOf<Where>> values,
                    IntegerInput<1, SpaceOf<Where>> offsets, const Lengths<SpaceOf<Where>>& lengths,
                    RealOutput<3, SpaceOf<Where>> segments,
                    View<Status, 1, SpaceOf<Where>> status = {});

/// From the gradient of the segments [B,C,S] to that of the values [B,C,F].
template <class Where>
void slice_segments_backward(Where where, RealInput<3, SpaceOf<Where>> gradient,
                             IntegerInput<1, SpaceOf<Where>> offsets,
                             const Lengths<SpaceOf<Where>>& lengths,
                             RealOutput<3, SpaceOf<Where>> values_gradient);

}  // namespace fasttts

#include "fasttts/alignment/detail/segments.hpp"
