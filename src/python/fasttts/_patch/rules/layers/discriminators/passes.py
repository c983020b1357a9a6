"""Remembers a discriminator's forward pass, for a second call with the same audio and weights."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

_latest: weakref.WeakValueDictionary[object, "Pass"] = weakref.WeakValueDictionary()
"""By the `Reuse` and the first parameter. A pass lives as long as its autograd node."""


def forget(*_: object) -> None:
    """An update may not show in a tensor's version, so any backward pass or step ends all reuse."""
    _latest.clear()


@functools.cache
def _watch_optimizers() -> None:
    register_optimizer_step_post_hook(forget)


class Reuse:
    """Stands for the code that makes one stack's inputs from the arguments of a call."""

    trials = 2
    """The first passes that could be reused are computed anyway, in case `.data` was written to."""
    is_safe = True


class Pass:
    def __init__(self, reuse: Reuse, parameters: list[Tensor], sources: list[Tensor]) -> None:
        _watch_optimizers()
        self._reuse, self._owner = reuse, (reuse, id(parameters[0]))
        # While these are held, no other tensor can have their addresses.
        self._given = [*parameters, *(each.detach() for each in sources)]
        self._key = [_identity_of(each) for each in self._given]

    def results(self, compute: Callable[[], list[Tensor]]) -> list[Tensor]:
        earlier = _latest.get(self._owner)
        found = earlier._unchanged() if earlier and earlier._key == self._key else None
        if found and self._reuse.trials:
            kept, found = found[-1], compute()
            self._reuse.is_safe = torch.allclose(kept, found[-1], 0, 0, equal_nan=True)
            self._reuse.trials -= 1
        found = found or compute()
        # Autograd keeps all but the last, unless activation checkpointing has it drop them.
        self._results, self._last = [weakref.ref(each) for each in found], found[-1]
        self._versions = [each._version for each in (*found, *self._given)]
        _latest[self._owner] = self
        return found

    def _unchanged(self) -> list[Tensor] | None:
        found = [each for result in self._results if (each := result()) is not None]
        is_same = [each._version for each in (*found, *self._given)] == self._versions
        return found if is_same else None


def _identity_of(x: Tensor) -> Any:
    return x.data_ptr(), x.shape, x.stride(), x.dtype
