"""Checks and layouts for the operations that take whole lists of tensors.

Their kernels read a tensor in the order of its memory, which must be dense: either contiguous, or
with its second axis last. Any other tensor is copied first.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from fasttts._checks import ANY_REAL, Check


def checked_list(
    check: Check, name: str, tensors: Sequence[Tensor], like: Tensor | None = None
) -> list[Tensor]:
    """Checks that they are real, and all on the device of `like` or of the first."""
    check_is_list(check, name, tensors)
    device = None if like is None else like.device
    for index, tensor in enumerate(tensors):
        device = checked_device(check, name, index, tensor, device)
    return list(tensors)


def check_is_list(check: Check, name: str, tensors: object) -> None:
    """A tensor must not pass for the list of its rows."""
    if not isinstance(tensors, (list, tuple)):
        raise check.error(f"{name} is {type(tensors).__name__}, not a list", TypeError)


def checked_device(
    check: Check, name: str, index: int, tensor: Tensor, device: torch.device | None
) -> torch.device:
    """Checks one tensor of a list, more quickly than `Check.tensor`, and returns its device."""
    if not isinstance(tensor, Tensor):
        raise check.error(f"{name}[{index}] is {type(tensor).__name__}, not a tensor", TypeError)
    if tensor.dtype not in ANY_REAL or tensor.layout is not torch.strided:
        found = f"{tensor.dtype} and {tensor.layout}"
        raise check.error(f"{name}[{index}] is {found}, but must be real and dense", TypeError)
    own = tensor.device
    if device is None and not (tensor.is_cpu or tensor.is_cuda or tensor.is_meta):
        raise check.error(f"{name}[{index}] is on {own}, but must be on the CPU or CUDA")
    if device is not None and own != device:
        raise check.error(f"{name}[{index}] is on {own}, but the first tensor is on {device}")
    return own


def _is_channels_last(tensor: Tensor) -> bool:
    return tensor.dim() > 2 and tensor.movedim(1, -1).is_contiguous()


def _is_dense(tensor: Tensor) -> bool:
    return tensor.is_contiguous() or _is_channels_last(tensor)


def _has_order_of(tensor: Tensor, like: Tensor) -> bool:
    """Whether it has the order in memory that `dense` gives to `like`."""
    if like.is_contiguous() or not _is_channels_last(like):
        return tensor.is_contiguous()
    return _is_channels_last(tensor)


def dense(tensors: list[Tensor]) -> list[Tensor]:
    return [each if _is_dense(each) else each.contiguous() for each in tensors]


def dense_like(tensors: list[Tensor], likes: list[Tensor]) -> list[Tensor]:
    """Gives each tensor the layout of one that is already dense."""
    return [
        each if _has_order_of(each, like) else torch.empty_like(like, dtype=each.dtype).copy_(each)
        for each, like in zip(tensors, likes, strict=True)
    ]


def copies(firsts: list[Tensor], seconds: Sequence[Tensor] = ()) -> int:
    """The launches that `dense(firsts)` takes, and then `dense_like` for `seconds`."""
    pairs = zip(seconds, firsts, strict=False)
    return sum(not _is_dense(each) for each in firsts) + sum(not _has_order_of(*p) for p in pairs)
