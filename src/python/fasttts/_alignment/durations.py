"""Between tokens and frames, by durations."""

from typing import Any

import torch
from torch import Tensor

from fasttts import _native
from fasttts._alignment import plain
from fasttts._alignment.search import dense_path
from fasttts._binding import Launch, distinct, empty_along, empty_status, operator
from fasttts._checks import INTEGER, REAL, Check
from fasttts._plain import needs_plain, needs_plain_backward, route


def expand(
    values: Tensor,
    durations: Tensor,
    frames: int,
    token_lengths: Tensor | None = None,
    *,
    return_status: bool = False,
) -> Any:
    """Repeats each token's values for its frames: [B,C,T] to [B,C,F], with a gradient.

    It equals a product with the one-hot path. Frames past the durations' total are zero. An item
    with a negative duration, or with more than `frames` in all, gets zeros and a non-zero status,
    of which it warns unless `return_status` is set.

    Args:
        values: [B,C,T] of float32, float16 or bfloat16. The result has its dtype, and for
            [B,T,C] memory (pass `values.mT`) its layout.
        durations: [B,T] of int32 or int64.
        frames: F. Reading it from the durations would wait for the GPU.
        token_lengths: [B]. Without it, the durations of padding must be zero.
        return_status: Whether to return a pair, with `status` [B] second.
    """
    check = Check("expand")
    check.tensor("values", values, "BCT", REAL)
    check.tensor("durations", durations, "BT", INTEGER)
    check.count("frames", frames)
    check.lengths("token_lengths", token_lengths)
    function = route(plain.expand, _Expand.apply, _expand, values)
    warns_as = check.warns_as(return_status, durations)
    outputs = function(values, durations, frames, token_lengths, warns_as)
    return outputs if return_status else outputs[0]


def average_by_duration(
    values: Tensor,
    durations: Tensor,
    frame_lengths: Tensor | None = None,
    token_lengths: Tensor | None = None,
    *,
    skip_zeros: bool = False,
    return_status: bool = False,
) -> Any:
    """Averages each token's frames: [B,C,F] to [B,C,T], with a gradient.

    A token with nothing to average gets zero. Bad durations are treated as in `expand`.

    Args:
        values: [B,C,F] of float32, float16 or bfloat16. The result has its dtype and layout.
        durations: [B,T] of int32 or int64.
        frame_lengths: [B]: what the durations may add up to. None means F.
        token_lengths: [B]. Without it, the durations of padding must be zero.
        skip_zeros: Divides by the frames that are not zero, as NeMo and Coqui do for pitch. JETS
            divides by all of them.
        return_status: Whether to return a pair, with `status` [B] second.
    """
    check = Check("average_by_duration")
    check.tensor("values", values, "BCF", REAL)
    check.tensor("durations", durations, "BT", INTEGER)
    check.lengths("frame_lengths", frame_lengths)
    check.lengths("token_lengths", token_lengths)
    function = route(plain.average, _Average.apply, _average, values)
    lengths = distinct(frame_lengths, token_lengths)
    warns_as = check.warns_as(return_status, durations)
    averages, _, status = function(values, durations, *lengths, skip_zeros, warns_as)
    return (averages, status) if return_status else averages


def path_from_durations(
    durations: Tensor,
    frames: int,
    token_lengths: Tensor | None = None,
    *,
    dtype: torch.dtype = torch.float32,
    return_status: bool = False,
) -> Any:
    """The one-hot path [B,F,T] for `durations` [B,T]. The arguments are as in `expand`."""
    check = Check("path_from_durations")
    check.tensor("durations", durations, "BT", INTEGER)
    check.count("frames", frames)
    check.lengths("token_lengths", token_lengths)
    check.choice("dtype", dtype, REAL)
    function = plain.frame_tokens if needs_plain() else _frame_tokens
    warns_as = check.warns_as(return_status, durations)
    frame_tokens, status = function(durations, frames, token_lengths, warns_as)
    path = dense_path(frame_tokens, durations.shape[1], dtype=dtype)
    return (path, status) if return_status else path


def durations_from_path(
    path: Tensor,
    frame_lengths: Tensor | None = None,
    token_lengths: Tensor | None = None,
    *,
    return_status: bool = False,
) -> Any:
    """For each token, the frames at which `path` [B,F,T] is not zero: [B,T] of int32."""
    check = Check("durations_from_path")
    check.tensor("path", path, "BFT", REAL)
    check.lengths("frame_lengths", frame_lengths)
    check.lengths("token_lengths", token_lengths)
    function = plain.durations if needs_plain() else _durations
    lengths = frame_lengths, token_lengths
    outputs = function(path, *lengths, check.warns_as(return_status, *lengths))
    return outputs if return_status else outputs[0]


class _Expand(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        values: Tensor,
        durations: Tensor,
        frames: int,
        token_lengths: Tensor | None,
        warns_as: str,
    ) -> Any:
        ctx.save_for_backward(durations, token_lengths)
        return _expand(values, durations, frames, token_lengths, warns_as)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> Any:
        durations, lengths = ctx.saved_tensors
        if needs_plain_backward(gradient):
            places = plain.frame_tokens(durations, gradient.shape[2], lengths, "")[0]
            sums = plain.sum_by_token(gradient, places, durations.shape[1])
        else:
            sums = _sum(gradient, durations, lengths)
        return sums, None, None, None, None


class _Average(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        values: Tensor,
        durations: Tensor,
        frame_lengths: Tensor | None,
        token_lengths: Tensor | None,
        skip_zeros: bool,
        warns_as: str,
    ) -> Any:
        averages, counts, status = _average(
            values, durations, frame_lengths, token_lengths, skip_zeros, warns_as
        )
        ctx.save_for_backward(counts, durations, token_lengths)
        ctx.mark_non_differentiable(counts)
        ctx.frames = values.shape[2]
        return averages, counts, status

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, *_: Tensor) -> Any:
        counts, durations, lengths = ctx.saved_tensors
        if needs_plain_backward(gradient):
            shares = plain.divided(gradient, counts)
            result = plain.expand(shares, durations, ctx.frames, lengths, "")[0]
        else:
            result = _average_backward(gradient, ctx.frames, counts, durations, lengths)
        return result, None, None, None, None, None


@operator(
    "expand(Tensor values, Tensor durations, SymInt frames, Tensor? lengths, str warns_as)"
    " -> (Tensor, Tensor)"
)
def _expand(
    launch: Launch, values: Tensor, durations: Tensor, frames: int, lengths: Tensor | None
) -> tuple[Tensor, ...]:
    outputs = empty_along(values, frames), empty_status(values)
    launch(_native.spread, values.device, values, durations, lengths, None, *outputs)
    return outputs


@operator("sum_by_duration(Tensor values, Tensor durations, Tensor? lengths) -> Tensor")
def _sum(launch: Launch, values: Tensor, durations: Tensor, lengths: Tensor | None) -> Tensor:
    sums = empty_along(values, durations.shape[1])
    launch(_native.pool, values.device, values, durations, None, lengths, None, sums, None, None)
    return sums


@operator(
    "average_by_duration(Tensor values, Tensor durations, Tensor? frames, Tensor? tokens,"
    " bool skip_zeros, str warns_as) -> (Tensor, Tensor, Tensor)"
)
def _average(
    launch: Launch,
    values: Tensor,
    durations: Tensor,
    frames: Tensor | None,
    tokens: Tensor | None,
    skip_zeros: bool,
) -> tuple[Tensor, ...]:
    averages = empty_along(values, durations.shape[1])
    outputs = averages, torch.empty_like(averages, dtype=torch.float32), empty_status(values)
    launch(_native.pool, values.device, values, durations, frames, tokens, skip_zeros, *outputs)
    return outputs


@operator(
    "average_by_duration_backward(Tensor gradient, SymInt frames, Tensor counts, Tensor durations,"
    " Tensor? lengths) -> Tensor"
)
def _average_backward(
    launch: Launch,
    gradient: Tensor,
    frames: int,
    counts: Tensor,
    durations: Tensor,
    lengths: Tensor | None,
) -> Tensor:
    result = empty_along(gradient, frames)
    launch(_native.spread, gradient.device, gradient, durations, lengths, counts, result, None)
    return result


@operator(
    "frame_tokens(Tensor durations, SymInt frames, Tensor? lengths, str warns_as)"
    " -> (Tensor, Tensor)"
)
def _frame_tokens(
    launch: Launch, durations: Tensor, frames: int, lengths: Tensor | None
) -> tuple[Tensor, ...]:
    frame_tokens = durations.new_empty(durations.shape[0], frames, dtype=torch.int32)
    outputs = frame_tokens, empty_status(durations)
    launch(_native.frame_tokens_from_durations, durations.device, durations, lengths, *outputs)
    return outputs


@operator(
    "durations(Tensor path, Tensor? frames, Tensor? tokens, str warns_as) -> (Tensor, Tensor)"
)
def _durations(
    launch: Launch, path: Tensor, frames: Tensor | None, tokens: Tensor | None
) -> tuple[Tensor, ...]:
    outputs = path.new_empty(path.shape[0], path.shape[2], dtype=torch.int32), empty_status(path)
    launch(_native.durations_from_path, path.device, path, frames, tokens, *outputs)
    return outputs
