"""Monotonic alignment search."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fasttts import _native
from fasttts._value_check import ValueCheck
from fasttts.numpy._arrays import Integers, call, lengths, reals


class Alignment(NamedTuple):
    """What `align` returns, as arrays of int32."""

    durations: Integers
    """`[B,T]`: the number of frames of each token."""
    frame_tokens: Integers
    """`[B,F]`: the token of each frame, and -1 on padding."""
    status: Integers
    """`[B]`: a `Status`; 0 is success."""


def align(
    scores: ArrayLike,
    frame_lengths: ArrayLike | None = None,
    token_lengths: ArrayLike | None = None,
    *,
    ties: Literal["stay", "move"] = "stay",
) -> Alignment:
    """Finds the monotonic path with the highest sum of `scores` `[B,F,T]`, like `fasttts.align`.

    An item that cannot be aligned gets a non-zero status, zero durations and token -1 throughout.
    """
    check = ValueCheck("numpy.align")
    check.choice("ties", ties, ("stay", "move"))
    scores = reals(check, "scores", scores, "BFT")
    batch, frames, tokens = scores.shape
    valid = (
        lengths(check, "frame_lengths", frame_lengths, batch),
        lengths(check, "token_lengths", token_lengths, batch),
    )
    shapes = (batch, tokens), (batch, frames), (batch,)
    found = Alignment(*(np.empty(shape, np.int32) for shape in shapes))
    call(_native.align, scores, *valid, ties == "move", *found)
    return found
