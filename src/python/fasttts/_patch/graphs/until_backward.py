"""Watches what a trainer does to one call's tensors before that call's backward pass.

A graph has its own copies of the inputs and outputs, and its outputs are independent of each other.
Tacotron 2 masks its postnet's input through `.data` at this time, for example.
"""

import collections
import weakref

from torch import Tensor

from fasttts._graphs.copies import copies_of
from fasttts._graphs.replay import versions_of
from fasttts._patch.graphs.agreement import error_between
from fasttts._patch.graphs.checked import Checked, ObstacleError
from fasttts._patch.graphs.watch import key_of


class UntilBackward:
    """It sets the callee's obstacle. Autograd's nodes refer to it weakly, since it holds them."""

    def __init__(
        self, callee: Checked, inputs: list[Tensor], outputs: list[Tensor], buffers: list[Tensor]
    ) -> None:
        self._callee, self._inputs, self._outputs = weakref.ref(callee), inputs, outputs
        written = set(map(key_of, callee.written))
        buffers = [each for each in buffers if each.is_cuda and key_of(each) not in written]
        self._tensors = [each.detach() for each in (*outputs, *inputs, *buffers)]
        self._copies = copies_of(self._tensors)
        self._versions = [versions_of(each) for each in (inputs, outputs, callee.parameters)]
        compare = weakref.WeakMethod(self._compare)
        for node in {each.grad_fn for each in outputs if each.grad_fn}:
            node.register_prehook(lambda _: (compare() or _nothing)())

    def _compare(self) -> None:
        if callee := self._callee():
            callee.watched = None
            if reason := self._obstacle(callee):
                callee.obstacle = ObstacleError(f"{reason} before its backward pass")

    def _obstacle(self, callee: Checked) -> str:
        outputs = self._outputs
        if versions_of(callee.parameters) != self._versions[2]:
            return "its parameters change"
        if any(each.retains_grad or each._backward_hooks for each in outputs):
            return "an output is given a hook or `retain_grad`"
        # Autograd deals with an ordinary write to an output, unless another tensor shows it too.
        owners = collections.Counter(map(key_of, (*outputs, *self._inputs)))
        ordinary = {
            index
            for index, version in enumerate(versions_of(outputs))
            if version != self._versions[1][index] and owners[key_of(outputs[index])] == 1
        }
        now, before = (
            [each for index, each in enumerate(tensors) if index not in ordinary]
            for tensors in (self._tensors, self._copies)
        )
        if versions_of(self._inputs) != self._versions[0] or error_between(now, before, False):
            return "an input, an output or a buffer is written to"
        return ""


def _nothing() -> None:
    pass
