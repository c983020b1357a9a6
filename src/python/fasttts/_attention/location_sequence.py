"""Autograd for a sequence of steps of location-sensitive attention.

All steps share the keys, the memory and the three parameters, and autograd would add a new gradient
of each for each step. So they enter the graph once, through `SharedInputs`, a node that all the
steps depend on. The steps of a backward pass add their gradients to one accumulator, and that node,
which runs after them, hands it to autograd.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from fasttts._attention import plain
from fasttts._attention.location_step import accumulate, attend, shapes_of, size_of, split
from fasttts._plain import gradients_by, needs_plain_backward


class Accumulator:
    """The inputs that a sequence's steps share, and the sums of their gradients."""

    def __init__(self, shared: list[Any], lengths: Tensor | None, stream: object) -> None:
        self.shared, self.stream = shared, stream
        self.inputs: Any = lengths, *[t if t is None else t.detach() for t in shared]
        self.wanted = [t is not None and t.requires_grad for t in shared]
        self.shapes = shapes_of(shared, self.wanted)
        self.by_pass: dict[int, Tensor] = {}
        """Each backward pass has its own sums, since a reentrant checkpoint nests two passes."""
        self.was_used = False


class SharedInputs(torch.autograd.Function):
    """Its output has the shape of the sums, and takes no memory."""

    @staticmethod
    def forward(ctx: Any, sums: Accumulator, *shared: Any) -> Tensor:
        ctx.sums = sums
        ctx.set_materialize_grads(False)
        keys: Tensor = shared[0]
        return keys.new_empty_strided((size_of(sums.shapes),), (0,), dtype=torch.float32)

    @staticmethod
    def backward(ctx: Any, from_plain_steps: Tensor | None) -> Any:
        total = ctx.sums.by_pass.pop(torch._C._current_graph_task_id(), None)
        if from_plain_steps is not None:
            total = from_plain_steps if total is None else total + from_plain_steps
        return None, *([None] * 5 if total is None else split(total, ctx.sums.shapes))


class Step(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, query: Tensor, history: Tensor | None, _: Tensor, sums: Accumulator, options: Any
    ) -> Any:
        inputs: Any = query, history, *sums.inputs
        context, weights, saved, _ = attend(*inputs, *options)
        ctx.save_for_backward(*inputs, weights, saved)
        ctx.set_materialize_grads(False)
        ctx.sums, ctx.sigmoid = sums, options[0]
        return context, weights

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> Any:
        kept, sums = ctx.saved_tensors, ctx.sums
        sums.was_used = True
        if upstream[0] is None and upstream[1] is None:
            return None, None, None, None, None
        if needs_plain_backward(*upstream):
            arguments = *kept[:3], *sums.shared, ctx.sigmoid
            wanted = *ctx.needs_input_grad[:2], False, *sums.wanted
            found = gradients_by(plain.location, arguments, wanted, upstream)
            parts = [
                (torch.zeros_like(tensor) if gradient is None else gradient).reshape(-1).float()
                for tensor, gradient, needed in zip(
                    sums.shared, found[3:8], sums.wanted, strict=True
                )
                if needed
            ]
            return found[0], found[1], torch.cat(parts), None, None

        task = torch._C._current_graph_task_id()
        adds = task in sums.by_pass
        if not adds:
            sums.by_pass[task] = kept[-1].new_empty(size_of(sums.shapes))
            # A pass that asks for none of the shared gradients never takes its sums.
            drop = functools.partial(sums.by_pass.pop, task, None)
            torch.autograd.Variable._execution_engine.queue_callback(drop)
        given: Any = *kept, *upstream, sums.by_pass[task], sums.wanted, adds
        grad_query, grad_history = accumulate(*given)
        return grad_query, None if kept[1] is None else grad_history, None, None, None
