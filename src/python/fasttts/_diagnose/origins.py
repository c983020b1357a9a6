"""Finds the line and module behind an operator, or for a backward one, its forward call's."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from fasttts._diagnose import places


class Origin(NamedTuple):
    place: places.Place
    module: str
    """The class of the innermost module or optimizer, or if there is none, the function's name."""


_UNKNOWN = Origin(places.Place("autograd", 0, "backward"), "backward")


def next_node() -> int:
    """The number that autograd will give to the next node that this thread makes."""
    return torch._C._autograd._get_sequence_nr()


def running_node() -> int | None:
    """The number of the node that a backward pass is running, if any."""
    node: Any = torch._C._current_autograd_node()
    return None if node is None else int(node._sequence_nr())


class _Calls(threading.local):
    def __init__(self) -> None:
        self.owners: list[object] = []


class Origins:
    def __init__(self) -> None:
        self._calls = _Calls()
        self._of_node: dict[int, Origin] = {}

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        with (
            register_module_forward_pre_hook(self._enter),
            register_module_forward_hook(self._leave, always_call=True),
            register_optimizer_step_pre_hook(self._enter),
            register_optimizer_step_post_hook(self._leave),
        ):
            yield

    def current(self) -> Origin:
        place, node = places.current(), running_node()
        if place is None:
            return _UNKNOWN if node is None else self._of_node.get(node, _UNKNOWN)
        # PyTorch's own layers count towards the user's module that holds them.
        kinds = [type(owner) for owner in reversed(self._calls.owners)]
        users = [kind for kind in kinds if not kind.__module__.startswith("torch.")]
        origin = Origin(place, (users or kinds)[0].__name__ if kinds else place.function)
        if node is None:  # An operator's node is made just before the operator is dispatched.
            self._of_node.setdefault(next_node() - 1, origin)
        return origin

    def _enter(self, owner: object, *_: object) -> None:
        self._calls.owners.append(owner)

    def _leave(self, owner: object, *_: object) -> None:
        if self._calls.owners and self._calls.owners[-1] is owner:
            self._calls.owners.pop()
