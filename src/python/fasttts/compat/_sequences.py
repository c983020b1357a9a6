"""Tells whether a call of a Tacotron's attention continues the sequence of the call before."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fasttts._attention.location import LocationSequence
from fasttts._plain import contents_of

Started = tuple[LocationSequence, Any]
"""A sequence, and anything else that its steps share."""


class CurrentSequence:
    """A sequence goes on while its tensors are the same, and no backward pass has gone through it.

    It only saves work in the backward pass. So with no gradients, and under `torch.compile`, every
    call starts afresh.
    """

    _current: tuple[Started, Sequence[Tensor | None], list[object]] | None = None

    def of(
        self,
        shared: Sequence[Tensor | None],
        copied: Sequence[Tensor | None],
        start: Callable[[], Started],
    ) -> Started:
        """The kernel reads `shared` in every step, and `start` reads `copied` only once."""
        if torch.compiler.is_compiling():
            return start()
        given = [tensor for tensor in (*shared, *copied) if tensor is not None]
        if not torch.is_grad_enabled() or any(tensor.is_inference() for tensor in given):
            self.end()
            return start()
        state: list[object] = [(id(t), t._version, t.data_ptr(), t.requires_grad) for t in given]
        state += [contents_of(tensor) for tensor in copied if tensor is not None]
        current = self._current
        if current is None or current[2] != state or current[0][0]._was_differentiated():
            # It holds the tensors, so that no others can take their ids.
            current = self._current = start(), given, state
        return current[0]

    def end(self) -> None:
        if not torch.compiler.is_compiling():
            self._current = None

    def __reduce__(self) -> tuple[object, ...]:
        return CurrentSequence, ()
