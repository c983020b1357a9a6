"""A discriminator's chain of convolutions as one autograd node.

Its backward pass can then decide which inputs to follow, and whether the weights need gradients.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fasttts._patch.rules.layers.discriminators import passes, skipping
from fasttts._plain import gradients_by, needs_plain_backward, without_autocast


class Layer(NamedTuple):
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int
    slope: float
    """That of its leaky ReLU. It is 1 for a last layer that has none."""

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return (torch.conv1d if x.dim() == 3 else torch.conv2d)(x, weight, bias, *self[:4])

    def convolve_backward(self, gradient: Tensor, x: Tensor, weight: Tensor, *wanted: bool) -> Any:
        options = *self[:3], False, [0] * len(self.stride), self.groups, [*wanted, False]
        return torch.ops.aten.convolution_backward.default(gradient, x, weight, None, *options)[:2]

    def as_one_row(self) -> "Layer":
        return Layer((1, *self.stride), (0, *self.padding), (1, *self.dilation), *self[3:])


@dataclasses.dataclass(frozen=True)
class Stack:
    layers: tuple[Layer, ...]
    dtype: torch.dtype
    may_skip: bool = False
    may_reuse: bool = False
    has_channels_last: bool = False

    def __call__(
        self,
        inputs: list[Tensor],
        weights: list[Tensor],
        biases: list[Tensor | None],
        parameters: list[Tensor],
        sources: list[Tensor],
    ) -> tuple[Tensor, ...]:
        """Returns the result of every layer for the first input, and then for the second.

        The weights and biases are made from `parameters`. The inputs are made from `sources`, which
        are the arguments of the trainer's function.
        """
        if inputs[0].shape != inputs[-1].shape:
            apart = dataclasses.replace(self, may_reuse=False)
            return sum((apart([x], weights, biases, parameters, sources) for x in inputs), ())
        weights, layers = [each.to(self.dtype) for each in weights], self.layers
        is_lifted = self.has_channels_last and inputs[0].dim() == 3
        if is_lifted:  # `conv1d` would make its input contiguous.
            inputs, weights = ([x.unsqueeze(2) for x in each] for each in (inputs, weights))
            layers = tuple(layer.as_one_row() for layer in layers)
        if self.has_channels_last:
            weights = [each.contiguous(memory_format=torch.channels_last) for each in weights]
        call = _Call(layers, len(inputs))
        if torch.is_grad_enabled():
            if self.may_skip and any(each.requires_grad for each in sources):
                call.turn = skipping.GeneratorsTurn.of(parameters)
            if self.may_reuse:
                call.this_pass = passes.Pass(self, parameters, sources)
        results = _Stack.apply(call, *inputs, *weights, *biases)
        return tuple(each.squeeze(2) for each in results) if is_lifted else results


@dataclasses.dataclass
class _Call:
    layers: tuple[Layer, ...]
    inputs: int
    turn: skipping.GeneratorsTurn | None = None
    this_pass: passes.Pass | None = None

    def parts(self, values: Sequence[Any]) -> tuple[Any, Any, Any]:
        """Divides what is listed for the inputs, then the weights and then the biases."""
        middle = self.inputs + len(self.layers)
        return (
            values[: self.inputs],
            values[self.inputs : middle],
            values[middle:][: len(self.layers)],
        )


def _plain(call: _Call, *tensors: Any) -> list[Tensor]:
    inputs, weights, biases = call.parts(tensors)
    results = []
    for x in inputs:
        for layer, weight, bias in zip(call.layers, weights, biases, strict=True):
            given: Any = (
                None if each is None else each.to(weight.dtype) for each in (x, weight, bias)
            )
            results.append(x := functional.leaky_relu(layer.convolve(*given), layer.slope))
    return results


@without_autocast
def _forward(inputs: list[Tensor], layers: Any, weights: Any, biases: Any) -> list[Tensor]:
    """Returns the inputs as one batch, and then the result of each layer."""
    batch = torch.cat(inputs) if len(inputs) > 1 else inputs[0].detach()
    found = [batch.to(weights[0].dtype)]
    for layer, weight, bias in zip(layers, weights, biases, strict=True):
        y = layer.convolve(found[-1], weight)
        found += torch.ops.fasttts.bias_leaky_relu.default(y, bias, None, None, layer.slope, False)
    return found


class _Stack(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Any) -> tuple[Tensor, ...]:
        inputs, weights, biases = call.parts(tensors)
        compute = functools.partial(_forward, list(inputs), call.layers, weights, biases)
        found = call.this_pass.results(compute) if call.this_pass else compute()
        # Without an activation the last result is not needed, and the trainer may write to it.
        ctx.save_for_backward(*tensors, *found[: len(found) - (call.layers[-1].slope == 1)])
        ctx.set_materialize_grads(False)
        ctx.call, size = call, len(inputs[0])
        starts = range(0, call.inputs * size, size)
        results = [[each[start : start + size].detach() for each in found[1:]] for start in starts]
        learns = any(ctx.needs_input_grad[1 + call.inputs :])
        fixed = (
            own for x, own in zip(inputs, results, strict=True) if not (learns or x.requires_grad)
        )
        ctx.mark_non_differentiable(*itertools.chain(*fixed))
        return tuple(itertools.chain(*results))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        call, needed, saved = ctx.call, list(ctx.needs_input_grad[1:]), ctx.saved_tensors
        tensors, found = saved[: len(needed)], saved[len(needed) :]
        passes.forget()
        if needs_plain_backward(*gradients):
            # A gradient penalty trains the weights through this call.
            call.turn = None
            formula = without_autocast(lambda *given: _plain(call, *given))
            return None, *gradients_by(formula, tensors, needed, gradients)
        is_asked_for = any(_will_run(node) for node, _ in ctx.next_functions[call.inputs :] if node)
        if not is_asked_for or (call.turn and call.turn.skips()):
            needed[call.inputs :] = [False] * (len(needed) - call.inputs)
        return None, *_backward(call, tensors, found, gradients, needed)


def _will_run(node: Any) -> bool:
    """`autograd.grad` may ask for the audio's gradient alone."""
    try:
        return torch._C._will_engine_execute_node(node)
    except RuntimeError:  # It is a leaf whose gradient is asked for.
        return True


def _backward(call: _Call, tensors: Any, found: Any, gradients: Any, needed: list[bool]) -> Any:
    inputs, weights, biases = call.parts(tensors)
    wants_inputs, wants_weights, wants_biases = call.parts(needed)
    count, size = len(call.layers), len(inputs[0])
    given = [gradients[index * count :][:count] for index in range(call.inputs)]
    active = [
        index
        for index, own in enumerate(given)
        if any(x is not None for x in own) and (wants_inputs[index] or any(needed[call.inputs :]))
    ]
    results: list[Tensor | None] = [None] * len(needed)
    if not active:
        return results
    rows, gradient = slice(active[0] * size, (active[-1] + 1) * size), None
    for at, layer in reversed(list(enumerate(call.layers))):
        gradient = _added(gradient, [given[index][at] for index in active])
        if gradient is None:
            continue
        activation = None if layer.slope == 1 else found[at + 1][rows]
        if activation is not None or wants_biases[at]:
            options = (
                layer.slope,
                activation is not None,
                biases[at].dtype if wants_biases[at] else None,
            )
            kernel = torch.ops.fasttts.bias_leaky_relu_backward.default
            inner, of_bias = kernel(gradient, activation, None, None, *options)
            gradient = gradient if activation is None else inner
            results[call.inputs + count + at] = of_bias if wants_biases[at] else None
        wanted = at > 0 or any(wants_inputs), wants_weights[at]
        gradient, of_weight = layer.convolve_backward(
            gradient, found[at][rows], weights[at], *wanted
        )
        results[call.inputs + at] = of_weight if wants_weights[at] else None
    for place, index in enumerate(active):
        if gradient is not None and wants_inputs[index]:
            results[index] = gradient[place * size :][:size]
    return results


def _added(total: Tensor | None, parts: list[Tensor | None]) -> Tensor | None:
    """Adds the gradients of one feature map to those that have come from the layer after it."""
    like = next((each for each in parts if each is not None), None)
    if like is None:
        return total
    if total is None:
        filled = [torch.zeros_like(like) if each is None else each for each in parts]
        return torch.cat(filled) if len(parts) > 1 else like
    for rows, part in zip(total.chunk(len(parts)), parts, strict=True):
        if part is not None:
            rows.add_(part)
    return total
