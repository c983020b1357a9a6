"""The forward and backward passes of a chain of convolutions, for one or two inputs as a batch."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fasttts._layers.leaky_relu import backward_kernel as activate_backward
from fasttts._layers.leaky_relu import kernel as activate


class Layer(NamedTuple):
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int
    slope: float
    """That of its leaky ReLU. It is 1 for the last layer, which has none."""

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return (torch.conv1d if x.dim() == 3 else torch.conv2d)(x, weight, bias, *self[:4])

    def convolve_backward(self, gradient: Tensor, x: Tensor, weight: Tensor, *wanted: bool) -> Any:
        options = *self[:3], False, [0] * len(self.stride), self.groups, [*wanted, False]
        return torch.ops.aten.convolution_backward.default(gradient, x, weight, None, *options)[:2]

    def as_one_row(self) -> "Layer":
        return Layer((1, *self.stride), (0, *self.padding), (1, *self.dilation), *self[3:])


@dataclasses.dataclass
class Chain:
    """Its `tensors` are the inputs, then the weights, and then the biases, which may be None."""

    layers: tuple[Layer, ...]
    inputs: int

    def parts(self, values: Sequence[Any]) -> tuple[Any, Any, Any]:
        """Divides anything that is listed as the tensors are."""
        middle = self.inputs + len(self.layers)
        return values[: self.inputs], values[self.inputs : middle], values[middle:]

    def plain(self, *tensors: Any) -> list[Tensor]:
        """The result of every layer for the first input, and then for the second."""
        inputs, weights, biases = self.parts(tensors)
        results, dtype = [], weights[0].dtype
        for x in inputs:
            for layer, weight, bias in zip(self.layers, weights, biases, strict=True):
                y = layer.convolve(x.to(dtype), weight, None if bias is None else bias.to(dtype))
                results.append(x := functional.leaky_relu(y, layer.slope))
        return results

    def forward(self, tensors: Sequence[Any]) -> list[Tensor]:
        """Each layer's input as one batch, and then the last layer's result without its bias."""
        inputs, weights, biases = self.parts(tensors)
        batch = torch.cat(inputs) if len(inputs) > 1 else inputs[0].detach()
        found = [batch.to(weights[0].dtype)]
        for layer, weight, bias in zip(self.layers[:-1], weights, biases, strict=False):
            y = layer.convolve(found[-1], weight)
            found += activate(y, bias, None, None, layer.slope, False)
        return [*found, self.layers[-1].convolve(found[-1], weights[-1])]

    def results(self, tensors: Sequence[Any], found: list[Tensor]) -> list[list[Tensor]]:
        """For each input, its feature maps and then its scores."""
        (scores,) = activate(found[-1], tensors[-1], None, None, 1.0, False)
        size = len(tensors[0])
        halves = (slice(start, start + size) for start in range(0, self.inputs * size, size))
        # The trainer may write to scores. With `data`, each half has a version of its own.
        return [[*(x[rows].detach() for x in found[1:-1]), scores[rows].data] for rows in halves]

    def backward(self, tensors: Any, found: Any, gradients: Any, needed: list[bool]) -> list[Any]:
        """It follows only the half of the batch that has a gradient, and that something needs."""
        _, weights, biases = self.parts(tensors)
        wants_inputs, wants_weights, wants_biases = self.parts(needed)
        count, size, learns = len(self.layers), len(tensors[0]), any(needed[self.inputs :])
        given = [gradients[index * count :][:count] for index in range(self.inputs)]
        reached = (index for index, own in enumerate(given) if any(x is not None for x in own))
        active = [index for index in reached if wants_inputs[index] or learns]
        results: list[Tensor | None] = [None] * len(needed)
        if not active:
            return results
        rows = slice(active[0] * size, (active[-1] + 1) * size)
        gradient: Any = None
        for at, layer in reversed(list(enumerate(self.layers))):
            gradient = _added(gradient, [given[index][at] for index in active])
            if gradient is None:
                continue
            activation = found[at + 1][rows] if at + 1 < count else None
            if activation is not None or wants_biases[at]:
                wants = activation is not None, biases[at].dtype if wants_biases[at] else None
                inner, of_bias = activate_backward(
                    gradient, activation, None, None, layer.slope, *wants
                )
                gradient = gradient if activation is None else inner
                results[self.inputs + count + at] = of_bias if wants_biases[at] else None
            x, wanted = found[at][rows], (at > 0 or any(wants_inputs), wants_weights[at])
            gradient, of_weight = layer.convolve_backward(gradient, x, weights[at], *wanted)
            results[self.inputs + at] = of_weight if wants_weights[at] else None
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
