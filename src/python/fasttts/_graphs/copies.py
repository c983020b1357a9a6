"""Moves lists of tensors into and out of a graph's memory, with one operator for each dtype."""

import collections
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

Shape = Sequence[int]


def corner(tensor: Tensor, shape: Shape) -> Tensor:
    return tensor if tensor.shape == shape else tensor[tuple(map(slice, shape))]


def padded(tensor: Tensor, shape: Shape) -> Tensor:
    """Adds zeros at the end of each axis."""
    margins = [size - own for own, size in zip(tensor.shape, shape, strict=True)]
    if not any(margins):
        return tensor
    return functional.pad(tensor, [n for end in reversed(margins) for n in (0, end)])


def layout_of(tensor: Tensor, shape: Shape) -> Tensor:
    """A tensor with no memory, and with the strides that a padded copy would have."""
    like = torch.empty_like(tensor, device="meta")
    return like if tensor.shape == shape else like.new_empty(shape)


def fill(targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    """Copies each source to the corner of its target, and zeroes the rest of that."""
    pairs = list(zip(targets, sources, strict=True))
    if larger := [target for target, source in pairs if target.shape != source.shape]:
        for group in _groups([(each.dtype,) for each in larger]):
            torch._foreach_zero_([larger[index] for index in group])
    corners = [corner(target, source.shape) for target, source in pairs]
    kinds = [
        (a.dtype, a.is_contiguous() and b.is_contiguous())
        for a, b in zip(corners, sources, strict=True)
    ]
    for group in _groups(kinds):
        torch._foreach_copy_([corners[i] for i in group], [sources[i] for i in group])


def copies_of(tensors: Sequence[Tensor]) -> list[Tensor]:
    found = list(tensors)
    for group in _groups([(each.dtype, each.is_contiguous()) for each in tensors]):
        chosen = [tensors[index] for index in group]
        # PyTorch has no clone for a list. A product with 1 is exact.
        is_real = chosen[0].is_floating_point()
        made = torch._foreach_mul(chosen, 1) if is_real else [each.clone() for each in chosen]
        for index, copy in zip(group, made, strict=True):
            found[index] = copy
    return found


def _groups(kinds: Sequence[tuple[object, ...]]) -> list[list[int]]:
    """PyTorch launches a kernel for each tensor of a list, unless all are dense and of one type."""
    groups = collections.defaultdict(list)
    for index, kind in enumerate(kinds):
        groups[kind].append(index)
    return list(groups.values())
