"""Compares the outputs or the gradients of two runs."""

from collections.abc import Sequence

import torch
from torch import Tensor

_FLOOR = 1e-3
"""Some gradients are zero but for rounding, so each is given this share of the norm of all."""


def error_between(
    found: Sequence[Tensor | None], expected: Sequence[Tensor | None], are_gradients: bool
) -> float:
    """The largest relative error of a tensor. It is infinite if their kinds or shapes differ."""
    if list(map(_kind_of, found)) != list(map(_kind_of, expected)):
        return torch.inf
    pairs = [
        (a, b) for a, b in zip(found, expected, strict=True) if a is not None and b is not None
    ]
    if not pairs:
        return 0.0
    errors, sizes = torch.stack([_norms(a.detach(), b.detach()) for a, b in pairs]).cpu().T
    sizes = sizes + (_FLOOR * sizes.norm() if are_gradients else 0)
    relative = torch.where(errors == 0, 0, errors / sizes)
    return float(relative.nan_to_num(torch.inf, torch.inf).max())


def _kind_of(tensor: Tensor | None) -> object:
    return None if tensor is None else (tensor.shape, tensor.dtype)


def _norms(found: Tensor, expected: Tensor) -> Tensor:
    """Those of the difference and of the expected tensor. NaN and infinity must match exactly."""
    a, b = (torch.view_as_real(x) if x.is_complex() else x.float() for x in (found, expected))
    difference = torch.where((a == b) | (a.isnan() & b.isnan()), 0, a - b)
    return torch.stack([difference.norm(), b.nan_to_num(0, 0, 0).norm()]).double()


def are_finite(tensors: Sequence[Tensor | None]) -> bool:
    norms = [each.float().norm() for each in tensors if each is not None]
    return not norms or bool(torch.stack(norms).isfinite().all())
