"""The operators of one step of location-sensitive attention.

The backward operator writes the gradients of the keys, the memory and the three parameters end to
end in one float32 tensor, or adds to those that it holds.
"""

import math
from typing import Any

import torch
from torch import Tensor

from fasttts import _native
from fasttts._attention import plain
from fasttts._binding import Cost, Launch, empty_status, operator
from fasttts._operation import operation


def shapes_of(shared: Any, wanted: Any) -> list[torch.Size | None]:
    return [tensor.shape if needed else None for tensor, needed in zip(shared, wanted, strict=True)]


def size_of(shapes: list[torch.Size | None]) -> int:
    return sum([math.prod(shape) for shape in shapes if shape is not None])


def split(sums: Tensor, shapes: list[torch.Size | None]) -> list[Tensor | None]:
    gradients: list[Tensor | None] = []
    for index, shape in enumerate(shapes):
        if shape is None:
            gradients.append(None)
            continue
        start = size_of(shapes[:index])
        part = sums[start : start + math.prod(shape)].view(shape)
        # A parameter's gradient lives on, and as a view it would keep all the sums in memory.
        gradients.append(part.clone() if index >= 2 else part)
    return gradients


def step_flops(keys: Tensor, memory: Tensor | None, *parameters: Tensor | None) -> int:
    per_token = sum(each.numel() for each in parameters if each is not None)
    return 2 * keys.shape[:2].numel() * per_token + (0 if memory is None else 2 * memory.numel())


@operator(
    "location_attention",
    lambda keys, memory, v, filters, projection: Cost(
        2, step_flops(keys, memory, v, filters, projection)
    ),
)
def attend(
    launch: Launch,
    query: Tensor,
    history: Tensor | None,
    lengths: Tensor | None,
    keys: Tensor,
    memory: Tensor | None,
    v: Tensor,
    filters: Tensor | None,
    projection: Tensor | None,
    sigmoid: bool,
    warns_as: str,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    batch, tokens, _ = keys.shape
    context = (
        keys.new_empty(batch, 0) if memory is None else memory.new_empty(batch, memory.size(2))
    )
    weights = keys.new_empty(batch, tokens, dtype=torch.float32)
    inputs = query, history, lengths, keys, memory, v, filters, projection
    outputs = context, weights, weights.new_empty(batch), empty_status(keys)
    launch(_native.location_attention, keys.device, inputs, sigmoid, *outputs)
    return outputs


@operator(
    "location_attention_backward",
    lambda keys, memory, v, filters, projection: Cost(
        3, 2 * step_flops(keys, memory, v, filters, projection)
    ),
    mutates=("sums",),
)
def accumulate(
    launch: Launch,
    query: Tensor,
    history: Tensor | None,
    lengths: Tensor | None,
    keys: Tensor,
    memory: Tensor | None,
    v: Tensor,
    filters: Tensor | None,
    projection: Tensor | None,
    weights: Tensor,
    saved: Tensor,
    of_context: Tensor | None,
    of_weights: Tensor | None,
    sums: Tensor,
    wanted: list[bool],
    adds: bool,
) -> tuple[Tensor, Tensor | None]:
    found = torch.empty_like(query), None if history is None else torch.empty_like(history)
    inputs = query, history, lengths, keys, memory, v, filters, projection
    tensors = inputs, (weights, saved, of_context, of_weights), *found, sums
    launch(_native.location_attention_backward, query.device, *tensors, wanted, adds)
    return found


def _backward(
    query: Tensor,
    history: Tensor | None,
    lengths: Tensor | None,
    keys: Tensor,
    memory: Tensor | None,
    v: Tensor,
    filters: Tensor | None,
    projection: Tensor | None,
    weights: Tensor,
    saved: Tensor,
    grad_context: Tensor | None,
    grad_weights: Tensor | None,
    wanted: list[bool],
) -> tuple[Tensor | None, ...]:
    shared = keys, memory, v, filters, projection
    shapes = shapes_of(shared, wanted[2:])
    sums = weights.new_empty(size_of(shapes))
    tensors = query, history, lengths, *shared, weights, saved, grad_context, grad_weights, sums
    return *accumulate(*tensors, wanted[2:], False), *split(sums, shapes)


single_step = operation(
    plain.location,
    _backward,
    differentiable=("query", "history", "keys", "memory", "v", "filters", "projection"),
    outputs=("context", "weights", "_saved", "status"),
)(attend)
