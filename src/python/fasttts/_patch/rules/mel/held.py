"""Finds where a trainer keeps a window or a bank, so that each call can use what is there then."""

import ast
import dataclasses
import operator
import sys
import types
from collections.abc import Hashable, Iterator
from typing import Any

from torch import Tensor, nn

from fasttts._patch.check.runs import Arguments, Run

_MAX_DEPTH = 4
_MAX_ENTRIES = 256
"""A larger container holds data, and is not searched."""


class Gone(Exception):
    """A table is no longer where it was, or is no longer of the same kind."""


@dataclasses.dataclass(eq=False)
class Held:
    """The way to a tensor, from an argument's position or from another object."""

    root: Any
    steps: tuple[tuple[Any, Any], ...]
    form: Hashable
    is_live: bool
    """Whether it is a buffer, a parameter or an argument, whose values may change at any time."""

    def fetch(self, arguments: Arguments) -> Tensor:
        value = arguments[self.root] if type(self.root) is int else self.root
        try:
            for step, key in self.steps:
                value = step(value, key)
        except (AttributeError, LookupError, TypeError):
            raise Gone from None
        if not isinstance(value, Tensor) or _form_of(value) != self.form:
            raise Gone
        return value


def _form_of(tensor: Tensor) -> Hashable:
    return tensor.shape, tensor.dtype, tensor.device, tensor.requires_grad


def memory_of(tensor: Tensor) -> Hashable:
    """It is shared by a tensor and its aliases, such as `Variable(tensor)`."""
    return tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride()


def stamp_of(tensor: Tensor) -> Hashable:
    """It changes when a tensor is replaced or written to. The caller must keep the tensor."""
    return id(tensor), tensor.data_ptr(), tensor.is_inference() or tensor._version


def locate(tensors: dict[Hashable, Tensor], run: Run) -> dict[Hashable, Held]:
    """Searches the arguments, and the globals that the trainer's functions name."""
    queue: list[tuple[Any, Any, Any, bool]] = [
        (value, index, (), isinstance(value, Tensor)) for index, value in enumerate(run.arguments)
    ]
    for function in dict.fromkeys(function for function, _ in run.calls):
        space = getattr(sys.modules.get(function.source.module), "__dict__", {})
        names = {node.id for node in function.nodes if isinstance(node, ast.Name)} & space.keys()
        queue += [(space[n], space, ((operator.getitem, n),), False) for n in sorted(names)]
    found: dict[Hashable, Held] = {}
    seen = set()
    for value, root, steps, is_live in queue:
        if isinstance(value, Tensor):
            memory = memory_of(value)
            if memory in tensors and (memory not in found or is_live > found[memory].is_live):
                found[memory] = Held(root, steps, _form_of(value), is_live)
        elif len(steps) < _MAX_DEPTH and id(value) not in seen:
            seen.add(id(value))
            queue += [(inner, root, (*steps, step), live) for inner, step, live in _members(value)]
    # The others are in the likes of an `lru_cache`, where only a write can change them.
    return {memory: Held(x, (), _form_of(x), False) for memory, x in tensors.items()} | found


def _members(value: Any) -> Iterator[tuple[Any, tuple[Any, Any], bool]]:
    if isinstance(value, dict | list | tuple):
        if len(value) <= _MAX_ENTRIES:
            pairs = value.items() if isinstance(value, dict) else enumerate(value)
            yield from ((inner, (operator.getitem, key), False) for key, inner in pairs)
    elif isinstance(value, nn.Module):
        for members in (value._buffers, value._parameters, value._modules):
            yield from ((inner, (getattr, name), True) for name, inner in members.items())
        for name in vars(value).keys() - {"_buffers", "_parameters", "_modules"}:
            yield vars(value)[name], (getattr, name), False
    elif not isinstance(value, types.ModuleType):
        members = getattr(value, "__dict__", {})
        yield from ((inner, (getattr, name), False) for name, inner in members.items())
