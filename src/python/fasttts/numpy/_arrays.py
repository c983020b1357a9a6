"""Checks arrays, and lends them to native functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fasttts._value_check import ValueCheck

Floats = NDArray[np.float32]
Integers = NDArray[np.int32]


def call(function: Callable[..., Any], *arguments: object) -> Any:
    """It runs on every core that the process may use."""
    return function((-1, 0, lambda size: np.empty(size, np.uint8)), *arguments)


def empty_floats(*shape: int) -> Floats:
    """TensorFlow and JAX take an array with no copy only if it is aligned as this one is."""
    size, alignment = 4 * math.prod(shape), 64
    block = np.empty(size + alignment, np.uint8)
    start = -block.ctypes.data % alignment
    return block[start : start + size].view(np.float32).reshape(shape)


def reals(check: ValueCheck, name: str, given: ArrayLike, axes: str, *others: type) -> NDArray[Any]:
    """Any floating type is rounded to float32, and the `others` are left as they are."""
    array = np.asarray(given)
    if array.dtype.kind != "f" and array.dtype.type not in others:
        choices = " or ".join(["floats", *(each.__name__ for each in others)])
        raise check.error(f"{name} is {array.dtype}, but must be {choices}", TypeError)
    if array.ndim != len(axes):
        raise check.error(f"{name} has shape {list(array.shape)}, but must be [{', '.join(axes)}]")
    return _lendable(array, np.float32 if array.dtype.kind == "f" else array.dtype.type)


def lengths(check: ValueCheck, name: str, given: ArrayLike | None, batch: int) -> Any:
    if given is None:
        return None
    array = np.asarray(given)
    if array.dtype.kind not in "iu" and array.size:
        raise check.error(f"{name} is {array.dtype}, but must be integers", TypeError)
    if array.shape != (batch,):
        raise check.error(f"{name} has shape {list(array.shape)}, but must be [{batch}]")
    return _lendable(array, np.int64)


def _lendable(array: NDArray[Any], dtype: type) -> NDArray[Any]:
    """DLPack takes no array that is read-only or has strides of part of an element."""
    is_usual = array.flags.writeable and array.flags.aligned and min(array.strides) >= 0
    return array if is_usual and array.dtype == dtype else array.astype(dtype)
