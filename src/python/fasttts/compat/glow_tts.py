"""Replacements for the search of jaywalnut310/glow-tts, and of the packages that were made from it.

Coqui imports `monotonic_alignment_search`, and StyleTTS 2 Resemble AI's `monotonic_align`.
"""

from typing import TYPE_CHECKING, Literal, overload

import torch
from torch import Tensor

from fasttts._checks import Check
from fasttts._plain import within
from fasttts.compat import _maximum_path

if TYPE_CHECKING:
    from numpy import float32
    from numpy.typing import NDArray

__all__ = [
    "mask_from_len",
    "mask_from_lens",
    "maximum_path",
    "maximum_path_cython",
    "maximum_path_numpy",
]

_SAME_SEARCH = "cython", "numpy", "1-step", "1-step-alt"
_SENTINEL = -1e9


@overload
def maximum_path(
    value: Tensor,
    mask: Tensor | None = None,
    implementation: str = "cython",
    output_scores: Literal[False] = False,
    *,
    topology: str | None = None,
    max_neg_val: float | None = None,
) -> Tensor: ...
@overload
def maximum_path(
    value: Tensor,
    mask: Tensor | None = None,
    implementation: str = "cython",
    *,
    output_scores: Literal[True],
    topology: str | None = None,
    max_neg_val: float | None = None,
) -> "tuple[Tensor, NDArray[float32]]": ...
@overload
def maximum_path(
    value: Tensor,
    mask: Tensor | None,
    implementation: str,
    output_scores: Literal[True],
    *,
    topology: str | None = None,
    max_neg_val: float | None = None,
) -> "tuple[Tensor, NDArray[float32]]": ...
@overload
def maximum_path(
    value: Tensor,
    mask: Tensor | None = None,
    implementation: str = "cython",
    output_scores: bool = False,
    *,
    topology: str | None = None,
    max_neg_val: float | None = None,
) -> "Tensor | tuple[Tensor, NDArray[float32]]": ...
def maximum_path(
    value: Tensor,
    mask: Tensor | None = None,
    implementation: str = "cython",
    output_scores: bool = False,
    *,
    topology: str | None = None,
    max_neg_val: float | None = None,
) -> "Tensor | tuple[Tensor, NDArray[float32]]":
    """`monotonic_align.maximum_path`: the one-hot path, with the shape and dtype of `value * mask`.

    An item that cannot be aligned gets zeros and a `RuntimeWarning`, which on a GPU comes from a
    later call.

    Args:
        value: [B,T,F].
        mask: The same shape. Lengths are counted in its first row and column. None means ones.
        implementation: "cython", "numpy", "1-step" or "1-step-alt", which all find the same path.
        output_scores: Whether to return a pair, with the search's totals second, as a NumPy array.
            That waits for a GPU.
        topology: Resemble AI's name for `implementation`. Those that skip tokens are refused.
        max_neg_val: It is ignored, since this search needs no stand-in for minus infinity.
    """
    check, name = Check("compat.glow_tts.maximum_path"), topology or implementation
    check.choice("implementation" if topology is None else "topology", name, _SAME_SEARCH)
    check.tensor("value", value, "BTF", None)
    mask = value.new_ones(()).expand_as(value) if mask is None else mask
    path = _maximum_path.search("glow_tts", "value", value, mask, "BTF")
    return (path, _totals(value, mask, name == "1-step-alt").numpy()) if output_scores else path


def maximum_path_cython(value: Tensor, mask: Tensor) -> Tensor:
    return maximum_path(value, mask)


def maximum_path_numpy(value: Tensor, mask: Tensor, *, max_neg_val: float | None = None) -> Tensor:
    return maximum_path(value, mask)


def mask_from_len(lens: Tensor, max_len: int | None = None) -> Tensor:
    """[B,max_len], and false on padding. With no `max_len` it waits for a GPU."""
    return within(lens, lens.max() if max_len is None else max_len)


def mask_from_lens(similarity: Tensor, symbol_lens: Tensor, mel_lens: Tensor) -> Tensor:
    """The mask for `similarity` [B,T,F], with its dtype and on its device."""
    _, tokens, frames = similarity.shape
    return (within(symbol_lens, tokens)[..., None] & within(mel_lens, frames)[:, None]).to(
        similarity
    )


def _totals(value: Tensor, mask: Tensor, masks_unreachable: bool) -> Tensor:
    """What the Cython code leaves in its scores: each cell on some path has its best total."""
    totals, mask = (value.detach() * mask.detach()).float().cpu(), mask.cpu()
    tokens, frames = mask[:, :, :1].count_nonzero(1), mask[:, :1].count_nonzero(2)
    token = torch.arange(totals.shape[1])
    best = torch.full(totals.shape[:2], _SENTINEL).where(token > 0, 0)
    for frame, column in enumerate(totals.unbind(2)):
        is_valid = (token < tokens) & (frame < frames)
        on_a_path = is_valid & (token <= frame) & (token >= tokens + frame - frames)
        column.copy_(torch.where(on_a_path, best + column, column))
        reached = column.where(on_a_path, _SENTINEL)
        if masks_unreachable:
            column.copy_(reached.where(is_valid, column))
        best = torch.maximum(reached, torch.nn.functional.pad(reached, (1, -1), value=_SENTINEL))
    return totals
