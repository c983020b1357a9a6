"""The optional mask [B,1,T] that the layers take."""

import torch
from torch import Tensor
from torch.jit import is_tracing  # type: ignore[attr-defined]

from fasttts._checks import ANY_REAL, Check

_DTYPES = (*ANY_REAL, torch.bool)


def checked_mask(check: Check, mask: Tensor | None, like: Tensor) -> Tensor | None:
    """Checks it against the axes B and T. A boolean mask is given the dtype of `like`."""
    if mask is None:
        return None
    check.tensor("mask", mask, "B1T", _DTYPES)
    # A trace's sizes are tensors, and reading one draws a warning.
    if not is_tracing() and mask.shape[1] != 1:
        raise check.error(f"mask has shape {list(mask.shape)}, but must be [B, 1, T]")
    return mask if mask.is_floating_point() else mask.to(like.dtype)


def masked(x: Tensor, mask: Tensor | None) -> Tensor:
    """`x * mask` for a plain formula. As in the kernels, a zero in the mask hides a NaN."""
    if mask is None:
        return x
    # Only what is not finite is hidden, so that the mask's own gradient stays true.
    return x.masked_fill((mask == 0) & ~x.isfinite(), 0) * mask
