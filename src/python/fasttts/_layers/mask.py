"""The optional mask [B,1,T] that the layers take."""

import torch
from torch import Tensor

from fasttts._checks import ANY_REAL

MASK = "B1T?", (*ANY_REAL, torch.bool)


def real_mask(mask: Tensor | None, like: Tensor) -> Tensor | None:
    """A boolean mask is given the dtype of `like`."""
    return mask.to(like.dtype) if mask is not None and mask.dtype is torch.bool else mask


def masked(x: Tensor, mask: Tensor | None) -> Tensor:
    """`x * mask` for a plain formula. As in the kernels, a zero in the mask hides a NaN."""
    if mask is None:
        return x
    # Only what is not finite is hidden, so that the mask's own gradient stays true.
    return x.masked_fill((mask == 0) & ~x.isfinite(), 0) * mask
