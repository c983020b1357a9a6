"""Monotonic alignment search."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from fasttts import _native
from fasttts._alignment import plain
from fasttts._binding import Launch, operator
from fasttts._checks import REAL, Check
from fasttts._plain import needs_plain


class Alignment(NamedTuple):
    """What `align` finds. All three are int32, on the scores' device."""

    durations: Tensor
    """[B,T]: the frames of each token; 0 on padding."""
    frame_tokens: Tensor
    """[B,F]: the token of each frame; -1 on padding."""
    status: Tensor
    """[B]: a `Status`; 0 is success."""


def align(
    scores: Tensor,
    frame_lengths: Tensor | None = None,
    token_lengths: Tensor | None = None,
    *,
    ties: Literal["stay", "move"] = "stay",
) -> Alignment:
    """Gives every frame a token, in order and skipping none, so that the total score is greatest.

    The recurrence is `Q[f,t] = scores[f,t] + max(Q[f-1,t], Q[f-1,t-1])`, in float32, so paths equal
    those of the Glow-TTS and VITS code exactly. It has no gradient.

    Args:
        scores: [B,F,T] of float32, float16 or bfloat16, with any strides: pass [B,T,F] as
            `scores.transpose(1, 2)`. Minus infinity forbids a cell.
        frame_lengths: [B] of int32 or int64, on the scores' device. None means F for every item.
        token_lengths: The same, for tokens.
        ties: What the walk back does on equal totals. Glow-TTS and VITS "stay" on the token, and
            NeMo and JETS "move".

    An item that cannot be aligned gets a non-zero status, zero durations and token -1 throughout.
    """
    check = Check("align")
    check.tensor("scores", scores, "BFT", REAL)
    check.lengths("frame_lengths", frame_lengths)
    check.lengths("token_lengths", token_lengths)
    check.choice("ties", ties, ("stay", "move"))
    return Alignment(*search(scores, frame_lengths, token_lengths, ties == "move"))


def dense_path(frame_tokens: Tensor, tokens: int, *, dtype: torch.dtype = torch.float32) -> Tensor:
    """The one-hot [B,F,T] form of an alignment: 1 where `frame_tokens[b,f] == t`, and else 0.

    Args:
        frame_tokens: [B,F] of int32, as `align` returns it. A token outside [0,T), such as the -1
            of padding, gives a frame of zeros.
        tokens: T.
        dtype: float32, float16 or bfloat16.
    """
    check = Check("dense_path")
    check.tensor("frame_tokens", frame_tokens, "BF", (torch.int32,))
    check.count("tokens", tokens)
    check.choice("dtype", dtype, REAL)
    path: Tensor = (plain.dense_path if needs_plain() else _dense_path)(frame_tokens, tokens, dtype)
    return path


def empty_alignment(
    batch: int, frames: int, tokens: int, device: torch.device
) -> tuple[Tensor, ...]:
    return (
        torch.empty(batch, tokens, dtype=torch.int32, device=device),
        torch.empty(batch, frames, dtype=torch.int32, device=device),
        torch.empty(batch, dtype=torch.int32, device=device),
    )


@operator(
    "align(Tensor scores, Tensor? frame_lengths, Tensor? token_lengths, bool move_on_ties)"
    " -> (Tensor, Tensor, Tensor)"
)
def search(
    launch: Launch, scores: Tensor, frames: Tensor | None, tokens: Tensor | None, move: bool
) -> tuple[Tensor, ...]:
    (batch, most_frames, most_tokens), device = scores.shape, scores.device
    outputs = empty_alignment(batch, most_frames, most_tokens, device)
    launch(_native.align, device, scores, frames, tokens, move, *outputs)
    return outputs


@operator("dense_path(Tensor frame_tokens, SymInt tokens, ScalarType dtype) -> Tensor")
def _dense_path(launch: Launch, frame_tokens: Tensor, tokens: int, dtype: torch.dtype) -> Tensor:
    path = frame_tokens.new_empty((*frame_tokens.shape, tokens), dtype=dtype)
    launch(_native.dense_path, path.device, frame_tokens, path)
    return path
