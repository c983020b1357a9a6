"""Passes a call's kind out of `torch.compile`, which lets only constants leave a trace."""

import operator
from typing import Any

import torch
from torch import Tensor

from fasttts._patch.check.isolation import checking


def is_compiling() -> bool:
    """Whether a compiler is tracing this call.

    A check runs eagerly even while a graph is being made. PyTorch 2.16 counts that as compiling.
    """
    return torch.compiler.is_compiling() and (
        torch.compiler.is_dynamo_compiling() or not checking.is_active
    )


def described(arguments: tuple[Any, ...], fixed_axes: tuple[tuple[int, int], ...]) -> Any:
    """A constant for each argument, or None if one is neither a tensor nor a plain value."""
    found: list[Any] = []
    for index, each in enumerate(arguments):
        if isinstance(each, Tensor):
            shape = [1] * each.dim()
            for fixed, axis in fixed_axes:
                if fixed == index:
                    shape[axis] = operator.index(each.shape[axis])
            found.append((each.dtype, str(each.device), *shape))
        elif each is None or isinstance(each, (bool, float, str)):
            found.append(each)
        elif isinstance(each, int):
            found.append(operator.index(each))  # This makes a symbolic integer a constant.
        else:
            return None
    return found


def stand_ins(constants: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(
        torch.zeros(each[2:], dtype=each[0], device=each[1]) if isinstance(each, tuple) else each
        for each in constants
    )
