"""Checks and layouts for the operations that take whole lists of tensors.

Their kernels read a tensor in the order of its memory, which must be dense: either contiguous, or
with its second axis last. Any other tensor is copied first.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from fasttts import _native
from fasttts._checks import ANY_REAL
from fasttts._value_check import ValueCheck


def check_lists(check: ValueCheck, optional: str = "", **lists: Sequence[Tensor | None]) -> None:
    """Checks that they hold real tensors, all on one device. The `optional` one may hold None."""
    every: list[Tensor | None] = []
    for name, tensors in lists.items():
        if not isinstance(tensors, (list, tuple)):  # A tensor must not pass for its rows.
            raise check.error(f"{name} is {type(tensors).__name__}, not a list", TypeError)
        every += [each for each in tensors if each is not None] if name == optional else tensors
    if is_dynamo_compiling() or not _native.are_real_on_one_device(every):
        for name, tensors in lists.items():
            for index, tensor in enumerate(tensors):
                if tensor is not None or name != optional:
                    _check_tensor(check, f"{name}[{index}]", tensor, every[0])


def _check_tensor(check: ValueCheck, name: str, tensor: object, first: Any) -> None:
    if not isinstance(tensor, Tensor):
        raise check.error(f"{name} is {type(tensor).__name__}, not a tensor", TypeError)
    if tensor.dtype not in ANY_REAL or tensor.layout is not torch.strided:
        found = f"{tensor.dtype} and {tensor.layout}"
        raise check.error(f"{name} is {found}, but must be real and dense", TypeError)
    if tensor.device != first.device:
        raise check.error(
            f"{name} is on {tensor.device}, but the first tensor is on {first.device}"
        )
    if not (tensor.is_cpu or tensor.is_cuda or tensor.is_meta):
        raise check.error(f"{name} is on {tensor.device}, but must be on the CPU or CUDA")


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
