"""A replayed call as one node of autograd's graph."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fasttts._graphs import copies
from fasttts._graphs.callee import Gradients, Pattern
from fasttts._graphs.capture import Capture
from fasttts._graphs.copies import Shape
from fasttts._graphs.run import Run
from fasttts._graphs.scope import Scope
from fasttts._plain import needs_plain_backward

DIFFERENTIATED = "its backward pass is differentiated or batched"
OVERWRITTEN = "it is differentiated twice, or after a later call"
UNFORESEEN = "the outputs that get gradients keep changing"


def replay(
    capture: Capture, inputs: Sequence[Tensor], output_shapes: Sequence[Shape]
) -> list[Tensor]:
    """Pads the inputs to the capture's shapes, and cuts its outputs to these."""
    if not any(capture.is_differentiable):
        capture.pool.take(None)
        with torch.no_grad():
            return capture.forward(inputs, output_shapes)
    call = Call(capture, inputs, output_shapes)
    return list(_Replay.apply(call, *itertools.compress(call.tensors, capture.is_reached)))


class Call:
    """It keeps enough to run again eagerly, for a backward pass that no graph can serve."""

    def __init__(
        self, capture: Capture, inputs: Sequence[Tensor], output_shapes: Sequence[Shape]
    ) -> None:
        self.capture, self.inputs, self.output_shapes = capture, inputs, output_shapes
        callee = self._callee = capture.callee
        self.tensors = [*inputs, *callee.parameters]
        self._used = list(itertools.compress(callee.parameters, capture.is_reached[len(inputs) :]))
        self._versions = versions_of(inputs), versions_of(self._used)
        self._state = callee.state()
        self._skippable = [
            (group, decider)
            for group, decide in capture.skippable
            if (decider := decide([self.tensors[index] for index in group]))
        ]

    def backward(self, upstream: Gradients) -> Gradients:
        capture, callee = self.capture, self._callee
        if versions_of(self._used) != self._versions[1]:
            raise callee.error("a parameter was changed between a call and its backward pass")
        wanted = list(capture.is_reached)
        if needs_plain_backward(*upstream):
            callee.before_eager_backward(DIFFERENTIATED)
            for _, decider in self._skippable:
                decider.note_penalty()
            return self.eager_backward(wanted, upstream, is_connected=True)
        for group, decider in self._skippable:
            for index in group if decider.skips() else ():
                wanted[index] = False
        pattern = Pattern(tuple([each is not None for each in upstream]), tuple(wanted))
        if not (any(pattern.given) and any(wanted)):
            return [None] * len(wanted)
        if capture.pool.user() is not self:
            callee.before_eager_backward(OVERWRITTEN)
            return self.eager_backward(wanted, upstream)
        capture.pool.take(None)
        if pattern in capture.trusted:
            return self.replay_backward(pattern, upstream)
        if capture.can_serve(pattern):
            return callee.first_backward(self, pattern, upstream)
        capture.is_outdated = True
        callee.patterns_with(pattern)
        callee.before_eager_backward(UNFORESEEN)
        return self.eager_backward(wanted, upstream)

    def replay_backward(self, pattern: Pattern, upstream: Gradients) -> Gradients:
        return self.capture.backward(pattern, upstream, [each.shape for each in self.inputs])

    def eager_backward(
        self, wanted: Sequence[bool], upstream: Gradients, is_connected: bool = False
    ) -> Gradients:
        """Runs both passes, with the padding and the random numbers that the replay had."""
        capture, callee = self.capture, self._callee
        if versions_of(self.inputs) != self._versions[0]:
            raise callee.error("an input was changed between a call and its backward pass")
        with callee.undisturbed():
            callee.restore(self._state)
            with torch.set_grad_enabled(is_connected):
                inputs = list(map(copies.padded, self.inputs, capture.shapes))
            run = Run(callee, inputs, Scope(), is_connected)
            pairs = zip(upstream, capture.output_shapes, strict=True)
            given = [None if each is None else copies.padded(each, shape) for each, shape in pairs]
            found = run.gradients(given, wanted)
        for index, (gradient, tensor) in enumerate(zip(found, self.inputs, strict=False)):
            found[index] = None if gradient is None else copies.corner(gradient, tensor.shape)
        return found


def versions_of(tensors: Sequence[Tensor]) -> list[int]:
    return [0 if each.is_inference() else each._version for each in tensors]


class _Replay(torch.autograd.Function):
    """It takes only the tensors that the outputs depend on, as eager PyTorch's graph would."""

    @staticmethod
    def forward(ctx: Any, call: Call, *_: Tensor) -> Any:
        capture = call.capture
        capture.pool.take(call)
        outputs = capture.forward(call.inputs, call.output_shapes)
        pairs = zip(outputs, capture.is_differentiable, strict=True)
        ctx.mark_non_differentiable(*[output for output, flag in pairs if not flag])
        ctx.set_materialize_grads(False)
        ctx.call = call
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> Any:
        found = ctx.call.backward(list(upstream))
        return None, *itertools.compress(found, ctx.call.capture.is_reached)
