"""Tells whether the kernel can serve a Tacotron's attention, and which sequence a call is in."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fasttts._attention.location import LocationSequence
from fasttts._plain import contents_of, is_unchanged

Started = tuple[LocationSequence[Any], Any]
"""A sequence, and anything else that its steps share."""


def is_linear(layer: Any, has_bias: bool) -> bool:
    return is_unchanged(layer, nn.Linear) and (layer.bias is not None) == has_bias


def is_convolution(layer: Any) -> bool:
    """Whether the layer is a convolution that the kernel computes: dense, and with no bias."""
    if not is_unchanged(layer, nn.Conv1d) or layer.bias is not None or layer.groups != 1:
        return False
    return bool(layer.stride == layer.dilation == (1,) and layer.padding_mode == "zeros")


class CurrentSequence:
    """Remembers the `LocationSequence` that a module's successive calls belong to.

    A call continues the sequence if its tensors are the same and no backward pass has gone through
    it. Sharing a sequence only saves work in the backward pass. So with no gradients, and under
    `torch.compile`, every call starts a new one.
    """

    _current: tuple[Started, Sequence[Tensor | None], list[object]] | None = None

    def of(
        self,
        shared: Sequence[Tensor | None],
        copied: Sequence[Tensor | None],
        start: Callable[[], Started],
    ) -> Started:
        """Returns the current sequence, or a new one from `start` if a tensor has changed.

        The kernel reads `shared` in every step, and `start` reads `copied` only once.
        """
        if torch.compiler.is_compiling():
            return start()
        given = [tensor for tensor in (*shared, *copied) if tensor is not None]
        if not torch.is_grad_enabled() or any(tensor.is_inference() for tensor in given):
            self.end()
            return start()
        state: list[object] = [(id(t), t._version, t.data_ptr(), t.requires_grad) for t in given]
        state += [contents_of(tensor) for tensor in copied if tensor is not None]
        current = self._current
        if current is None or current[2] != state or current[0][0]._backward_has_run():
            # The tensors are kept alive, so that no other tensor can reuse their ids.
            current = self._current = start(), given, state
        return current[0]

    def end(self) -> None:
        if not torch.compiler.is_compiling():
            self._current = None

    def __reduce__(self) -> tuple[object, ...]:
        return CurrentSequence, ()
