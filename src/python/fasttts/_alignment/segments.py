"""Windows of frames, from offsets on the device."""

from typing import Any

import torch
from torch import Tensor

from fasttts import _native
from fasttts._alignment import plain
from fasttts._binding import Launch, distinct, empty_along, empty_status, operator
from fasttts._checks import INTEGER, REAL, Check
from fasttts._plain import gradients_by, needs_plain_backward, route


def slice_segments(
    values: Tensor,
    offsets: Tensor,
    size: int,
    lengths: Tensor | None = None,
    *,
    return_status: bool = False,
) -> Any:
    """`values[b, :, offsets[b] : offsets[b] + size]` for each item: [B,C,size], with a gradient.

    A window must lie within its item, except that an item shorter than `size` may be taken from
    offset 0, and is then followed by zeros. Any other offset gives zeros and a non-zero status, of
    which it warns unless `return_status` is set.

    Args:
        values: [B,C,F] of float32, float16 or bfloat16. The result has its dtype and layout.
        offsets: [B] of int32 or int64.
        size: The frames in a window.
        lengths: [B]. None means F for every item.
        return_status: Whether to return a pair, with `status` [B] second.
    """
    check = Check("slice_segments")
    check.tensor("values", values, "BCF", REAL)
    check.tensor("offsets", offsets, "B", INTEGER)
    check.count("size", size)
    check.lengths("lengths", lengths)
    function = route(plain.slice_segments, _Slice.apply, _slice, values)
    outputs = function(
        values, size, *distinct(offsets, lengths), check.warns_as(return_status, offsets)
    )
    return outputs if return_status else outputs[0]


class _Slice(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, size: int, offsets: Tensor, lengths: Tensor | None, warns_as: str
    ) -> Any:
        ctx.save_for_backward(offsets, lengths)
        ctx.frames = values.shape[2]
        return _slice(values, size, offsets, lengths, warns_as)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> Any:
        if not needs_plain_backward(gradient):
            return _slice_backward(gradient, ctx.frames, *ctx.saved_tensors), None, None, None, None
        # The operation is linear, so any values have the same gradient.
        batch, channels, size = gradient.shape
        values = torch.zeros(
            batch, channels, ctx.frames, device=gradient.device, requires_grad=True
        )
        arguments = values, size, *ctx.saved_tensors, ""
        return tuple(gradients_by(plain.slice_segments, arguments, [True], [gradient]))


@operator(
    "slice(Tensor values, SymInt size, Tensor offsets, Tensor? lengths, str warns_as)"
    " -> (Tensor, Tensor)"
)
def _slice(
    launch: Launch, values: Tensor, size: int, offsets: Tensor, lengths: Tensor | None
) -> tuple[Tensor, ...]:
    outputs = empty_along(values, size), empty_status(values)
    launch(_native.slice, values.device, values, offsets, lengths, *outputs)
    return outputs


@operator("slice_backward(Tensor of, SymInt frames, Tensor offsets, Tensor? lengths) -> Tensor")
def _slice_backward(
    launch: Launch, gradient: Tensor, frames: int, offsets: Tensor, lengths: Tensor | None
) -> Tensor:
    result = empty_along(gradient, frames)
    launch(_native.slice, gradient.device, gradient, offsets, lengths, result, None)
    return result
