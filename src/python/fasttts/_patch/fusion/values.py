"""What stands for a Python value while a function is traced.

Numbers, texts, dtypes and the function's own tuples, lists and dictionaries stand for themselves.
"""

import dataclasses
import numbers
from typing import Any, NoReturn

import torch

from fasttts._patch.check.runs import Unsupported
from fasttts._patch.fusion.graph import Node, mapped

_PLAIN = numbers.Number, str, type(None), type(...), torch.dtype, torch.device, torch.memory_format


def is_plain(value: Any) -> bool:
    """Whether it cannot change, and equality tells all about it."""
    if isinstance(value, tuple):
        return type(value) in (tuple, torch.Size) and all(map(is_plain, value))
    return isinstance(value, _PLAIN)


class _Stand:
    """Python's own operators must never answer for the value that it stands for."""

    def __bool__(self) -> NoReturn:
        raise Unsupported("it tests an object whose value is not followed")

    def __eq__(self, other: object) -> NoReturn:
        raise Unsupported("it compares an object whose value is not followed")


@dataclasses.dataclass(eq=False)
class Symbol(_Stand):
    """A tensor, or a size that may differ in the next call. A write in place changes its node."""

    node: Node


@dataclasses.dataclass(eq=False)
class Known(_Stand):
    """An object from outside the function, and the variable in which the guards have it."""

    value: Any
    variable: str


@dataclasses.dataclass(eq=False)
class Bound(_Stand):
    """A method of `owner`. That of a tensor, a list or a dictionary is given by its name."""

    function: Known | str
    owner: Any


@dataclasses.dataclass(eq=False)
class Super(_Stand):
    kind: type
    owner: Known


class OutsideList(list[Any]):
    """A copy of a list that the function did not make, and so must not change."""


@dataclasses.dataclass(eq=False)
class HostIntegers(_Stand):
    """A small tensor on the host, in which VITS passes a number to TorchScript."""

    numbers: list[int]


def as_arguments(value: Any) -> Any:
    """The form that a node's arguments have."""

    def argument(each: Any) -> Any:
        if isinstance(each, Symbol):
            return each.node
        if isinstance(each, OutsideList):
            return as_arguments(list(each))
        if not is_plain(each):
            raise Unsupported("it passes on an object that is neither a tensor nor a number")
        return each

    return mapped(argument, value)
