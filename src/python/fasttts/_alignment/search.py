"""Monotonic alignment search."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from fasttts import _native
from fasttts._alignment import plain
from fasttts._binding import Launch, empty_status, operator
from fasttts._checks import LENGTHS, REAL, Check, FixedCheck
from fasttts._examples import example, ragged
from fasttts._operation import operation


class Alignment(NamedTuple):
    """The result of `align` and `gaussian_align`. Each tensor is int32, on the inputs' device."""

    durations: Tensor
    """[B,T]: the number of frames of each token; 0 on padding."""
    frame_tokens: Tensor
    """[B,F]: the token of each frame; -1 on padding."""
    status: Tensor
    """[B]: a `Status`; 0 is success."""


_check = FixedCheck("align", scores=("BFT", REAL), frame_lengths=LENGTHS, token_lengths=LENGTHS)


def align(
    scores: Tensor,
    frame_lengths: Tensor | None = None,
    token_lengths: Tensor | None = None,
    *,
    ties: Literal["stay", "move"] = "stay",
) -> Alignment:
    """Monotonic alignment search, which returns an `Alignment`. It has no gradient.

    It assigns a token to every frame, in order and without skipping a token, so that the total
    score is greatest. The recurrence is `Q[f,t] = scores[f,t] + max(Q[f-1,t], Q[f-1,t-1])`, in
    float32, so the paths are exactly those of the Glow-TTS and VITS code.

    Args:
        scores: [B,F,T] of float32, float16 or bfloat16, with any strides: pass [B,T,F] as
            `scores.transpose(1, 2)`. Minus infinity forbids a cell.
        frame_lengths: [B] of int32 or int64, on the scores' device. None means F for every item.
        token_lengths: [B] of int32 or int64. None means T for every item.
        ties: What backtracking does on equal totals. Glow-TTS and VITS "stay" on the token, and
            NeMo and JETS "move".

    An item that cannot be aligned gets a non-zero status, zero durations and token -1 throughout.
    """
    _check.tensors(scores, frame_lengths, token_lengths)
    _check.choice("ties", ties, ("stay", "move"))
    return Alignment(*search(scores, frame_lengths, token_lengths, ties == "move"))


def dense_path(frame_tokens: Tensor, tokens: int, *, dtype: torch.dtype = torch.float32) -> Tensor:
    """The one-hot [B,F,T] form of an alignment: 1 where `frame_tokens[b,f] == t`, and else 0.

    Args:
        frame_tokens: [B,F] of int32, as `align` returns it. A token outside [0,T), such as the -1
            of padding, gives a frame of zeros.
        tokens: The number of tokens in the result.
        dtype: float32, float16 or bfloat16.
    """
    check = Check("dense_path")
    check.tensor("frame_tokens", frame_tokens, "BF", (torch.int32,))
    check.count("tokens", tokens)
    check.choice("dtype", dtype, REAL)
    return _dense_path(frame_tokens, tokens, dtype)


def empty_alignment(like: Tensor, frames: int, tokens: int) -> tuple[Tensor, Tensor, Tensor]:
    status = empty_status(like)
    return status.new_empty(like.shape[0], tokens), status.new_empty(like.shape[0], frames), status


@operator("align")
def search(
    launch: Launch,
    scores: Tensor,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    move_on_ties: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    outputs = empty_alignment(scores, scores.shape[1], scores.shape[2])
    arguments = scores, frame_lengths, token_lengths, move_on_ties, *outputs
    launch(_native.align, scores.device, *arguments)
    return outputs


@operation(plain.dense_path)
@operator("dense_path")
def _dense_path(launch: Launch, frame_tokens: Tensor, tokens: int, dtype: torch.dtype) -> Tensor:
    path = frame_tokens.new_empty(*frame_tokens.shape, tokens, dtype=dtype)
    launch(_native.dense_path, path.device, frame_tokens, path)
    return path


@example(align, plain.align, keeps_operator=True)
@example(
    lambda scores, *lengths: align(scores.mT.contiguous().mT, *lengths),
    plain.align,
    "align/transposed",
    keeps_operator=True,
)
def example_scores(batch: int, length: int, channels: int = 0) -> tuple[Tensor, ...]:
    """Scores for `length` tokens of three frames each, the frame lengths and the token lengths."""
    lengths = ragged(batch, 3 * length, length), ragged(batch, length, max(2, length // 3))
    return torch.randn(batch, 3 * length, length), *lengths


@example(
    lambda given: dense_path(given, given.shape[1]),
    lambda given: plain.dense_path(given, given.shape[1], torch.float32),
    "dense_path",
)
def _dense_path_example(batch: int, length: int, channels: int = 0) -> tuple[Tensor, ...]:
    return (torch.randint(-1, length, (batch, length), dtype=torch.int32),)
