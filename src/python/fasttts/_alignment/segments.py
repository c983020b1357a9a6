"""Slices a window of frames from each item, at offsets that stay on the device."""

import torch
from torch import Tensor

from fasttts import _native
from fasttts._alignment import plain
from fasttts._binding import Launch, empty_along, empty_status, operator
from fasttts._checks import INTEGER, REAL, Check
from fasttts._examples import example, ragged, variable
from fasttts._failures import optional_status
from fasttts._operation import operation


@optional_status
def slice_segments(
    values: Tensor,
    offsets: Tensor,
    size: int,
    lengths: Tensor | None = None,
    *,
    return_status: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """`values[b, :, offsets[b] : offsets[b] + size]` for each item: [B,C,size], with a gradient.

    A window must lie within its item, except that an item shorter than `size` may be taken from
    offset 0, and is then followed by zeros. Any other offset gives zeros and a non-zero status.
    That gives a warning unless `return_status` is set.

    Args:
        values: [B,C,F] of float32, float16 or bfloat16. The result has its dtype and layout.
        offsets: [B] of int32 or int64.
        size: The number of frames in a window.
        lengths: [B]. None means F for every item.
        return_status: Whether to return a pair, with `status` [B] second.
    """
    check = Check("slice_segments")
    check.tensor("values", values, "BCF", REAL)
    check.tensor("offsets", offsets, "B", INTEGER)
    check.count("size", size)
    check.lengths("lengths", lengths)
    outputs = _slice(values, size, offsets, lengths, check.warns_as(return_status, offsets))
    return outputs if return_status else outputs[0]


@operator("slice_backward")
def _pad(
    launch: Launch, of: Tensor, frames: int, offsets: Tensor, lengths: Tensor | None
) -> Tensor:
    grad_values = empty_along(of, frames)
    launch(_native.slice, of.device, of, offsets, lengths, grad_values, None)
    return grad_values


def _backward(
    gradient: Tensor, values_shape: torch.Size, offsets: Tensor, lengths: Tensor | None
) -> Tensor:
    return _pad(gradient, values_shape[2], offsets, lengths)


@operation(
    plain.slice_segments,
    _backward,
    differentiable=("values",),
    plain_backward=plain.slice_segments_backward,
)
@operator("slice")
def _slice(
    launch: Launch,
    values: Tensor,
    size: int,
    offsets: Tensor,
    lengths: Tensor | None,
    warns_as: str,
) -> tuple[Tensor, Tensor]:
    outputs = empty_along(values, size), empty_status(values)
    launch(_native.slice, values.device, values, offsets, lengths, *outputs)
    return outputs


@example(
    lambda values, offsets, lengths: slice_segments(values, offsets, 32, lengths),
    lambda values, offsets, lengths: plain.slice_segments(values, 32, offsets, lengths, "")[0],
    "slice_segments",
)
def _example(batch: int, length: int, channels: int = 20) -> tuple[Tensor, ...]:
    """The last item is shorter than a window."""
    lengths = ragged(batch, 32 + length, 3)
    offsets = ((lengths - 32).clamp(min=0) * torch.rand(batch)).ceil().long()
    return variable(batch, channels, 32 + length), offsets, lengths
