"""A discriminator's chain of convolutions as one autograd node.

Its backward pass can then decide which inputs to follow, and whether the weights need gradients.
"""

import dataclasses
import functools
import itertools
import weakref
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fasttts._graphs.scope import current
from fasttts._patch.rules.layers.discriminators import passes
from fasttts._patch.rules.layers.discriminators.chain import Chain, Layer
from fasttts._patch.rules.layers.discriminators.skipping import Turn
from fasttts._plain import gradients_by, needs_plain_backward, without_autocast

_HOOKED = (
    "fasttts.patch cannot give the whole gradient of a discriminator's feature map to a hook or to"
    " `retain_grad`. Turn off its rules discriminator_batch, discriminator_gradients and"
    " discriminator_reuse, with `skip` or --skip."
)
# PyTorch 2.4 cannot say. There a further pass computes the activations again in any case.
_keeps_graph = getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", lambda: False)


class Operands(NamedTuple):
    """What a stack is called with. In a graph these are lists of nodes."""

    inputs: list[Any]
    weights: list[Any]
    biases: list[Any]
    parameters: list[Any]
    """The weights and the biases are made from these."""
    sources: list[Any]
    """These are the arguments of the trainer's function, from which the inputs are made."""


@dataclasses.dataclass(frozen=True)
class Stack:
    layers: tuple[Layer, ...]
    dtype: torch.dtype
    may_skip: bool = False
    reuse: passes.Reuse | None = None
    has_channels_last: bool = False

    def __call__(self, *operands: Any) -> tuple[Tensor, ...]:
        """Returns the result of every layer for the first input, and then for the second."""
        inputs, weights, biases, parameters, sources = operands
        if inputs[0].shape != inputs[-1].shape:
            apart = dataclasses.replace(self, reuse=None)
            return sum((apart([x], *operands[1:]) for x in inputs), ())
        weights, layers = [each.to(self.dtype) for each in weights], self.layers
        is_lifted = self.has_channels_last and inputs[0].dim() == 3
        if is_lifted:  # `conv1d` would make its input contiguous.
            inputs, weights = ([x.unsqueeze(2) for x in each] for each in (inputs, weights))
            layers = tuple(layer.as_one_row() for layer in layers)
        if self.has_channels_last:
            weights = [each.contiguous(memory_format=torch.channels_last) for each in weights]
        call = _Call(Chain(layers, len(inputs)))
        if self.may_skip and torch.is_grad_enabled():
            is_generators = any(each.requires_grad for each in sources)
            turn_of = functools.partial(Turn.of, is_generators=is_generators)
            if (scope := current.scope) and not scope.is_real:  # Each replay will have a turn.
                scope.skippable.append(([x for x in parameters if x.requires_grad], turn_of))
            else:
                call.turn = turn_of(parameters)
        if self.reuse and self.reuse.is_safe and torch.is_grad_enabled():
            call.this_pass = passes.Pass(self.reuse, parameters, sources)
        with torch.autocast(inputs[0].device.type, enabled=False):
            results = _Stack.apply(call, *inputs, *weights, *biases)
        return tuple(each.squeeze(2) for each in results) if is_lifted else results


@dataclasses.dataclass
class _Call:
    chain: Chain
    turn: Turn | None = None
    this_pass: passes.Pass | None = None
    maps: list[weakref.ref[Tensor]] = dataclasses.field(default_factory=list)
    kept: tuple[Any, ...] = ()
    """These are the chain's tensors, once a backward pass has freed what autograd had saved."""


class _Stack(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Any) -> tuple[Tensor, ...]:
        chain, compute = call.chain, functools.partial(call.chain.forward, tensors)
        found = call.this_pass.results(compute) if call.this_pass else compute()
        ctx.save_for_backward(*tensors, *found[:-1])
        ctx.set_materialize_grads(False)
        ctx.call, results = call, chain.results(tensors, found)
        call.maps = [weakref.ref(each) for own in results for each in own[:-1]]
        if not any(ctx.needs_input_grad[1 + chain.inputs :]):
            fixed = (own for x, own in zip(tensors, results, strict=False) if not x.requires_grad)
            ctx.mark_non_differentiable(*itertools.chain(*fixed))
        return tuple(itertools.chain(*results))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        call, needed = ctx.call, list(ctx.needs_input_grad[1:])
        chain, count = call.chain, len(call.chain.layers)
        if all(each is None for each in gradients):
            return (None,) * (1 + len(needed))
        maps: Any = (each for reference in call.maps if (each := reference()) is not None)
        if any(each.retains_grad or each._backward_hooks for each in maps):
            raise RuntimeError(_HOOKED)
        passes.forget()
        saved = call.kept or ctx.saved_tensors
        tensors, found = saved[: len(needed)], saved[len(needed) :]
        if needs_plain_backward(*gradients):
            if call.turn:
                call.turn.note_penalty()
            return None, *gradients_by(without_autocast(chain.plain), tensors, needed, gradients)
        is_asked_for = any(_will_run(x) for x, _ in ctx.next_functions[chain.inputs :] if x)
        if not is_asked_for or (call.turn and call.turn.skips()):
            needed[chain.inputs :] = [False] * (len(needed) - chain.inputs)
        found = found or without_autocast(lambda *given: chain.forward(given))(*tensors)
        # The trainer had a graph for each input, and may yet go back through the other one.
        halves = (gradients[start:][:count] for start in range(0, len(gradients), count))
        is_partial = any(all(each is None for each in half) for half in halves)
        if is_partial and not _keeps_graph():
            call.kept = tensors
        return None, *chain.backward(tensors, found, gradients, needed)


def _will_run(node: Any) -> bool:
    """`autograd.grad` may ask for the audio's gradient alone."""
    try:
        return torch._C._will_engine_execute_node(node)
    except RuntimeError:  # It is a leaf whose gradient is asked for.
        return True
