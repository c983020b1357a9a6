"""The operators that run a recurrent cell over a whole sequence, alone or with attention.

include/fasttts/attention/detail/recurrence.hpp has the formulas. The kernels do the work that must
go step by step. The inputs' part of the gates is one matrix product before them, and each gradient
that is a sum over the steps is one product after them.

`attention` is empty, or holds to_query, keys, memory, v, filters and projection.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fasttts import _native
from fasttts._attention import recurrence_plain
from fasttts._attention.location_step import step_flops
from fasttts._binding import Cost, Launch, empty_status, operator
from fasttts._operation import operation
from fasttts._plain import without_autocast


def _forward_cost(gates: Tensor, weight: Tensor, attention: list[Tensor]) -> Cost:
    steps, batch, _ = gates.shape
    flops = 2 * batch * (steps - 1) * weight.numel()
    if not attention:
        return Cost(1 + steps, flops)
    per_step = 2 * batch * attention[0].numel() + step_flops(*attention[1:])
    return Cost(2 + 4 * steps, flops + steps * per_step)


def _backward_cost(gates: Tensor, weight: Tensor, attention: list[Tensor]) -> Cost:
    forward, steps = _forward_cost(gates, weight, attention), len(gates)
    if not attention:
        return forward
    return Cost(
        3 + 5 * steps, forward.flops + steps * step_flops(attention[1], None, *attention[3:])
    )


@operator("recurrence", _forward_cost)
def _forward_steps(
    launch: Launch,
    gates: Tensor,
    weight: Tensor,
    mask: Tensor | None,
    is_gru: bool,
    is_zoneout: bool,
    attention: list[Tensor],
    lengths: Tensor | None,
    sigmoid: bool,
    warns_as: str,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """From the inputs' part of the gates to the members of `RecurrenceTrace`. Those that a layer
    does not have are empty."""
    steps, batch, columns = gates.shape
    items, tokens, channels = attention[1].shape if attention else (0, 0, 0)

    def floats(*shape: int) -> Tensor:
        return gates.new_empty(steps, *shape, dtype=torch.float32)

    states, whole = gates.new_empty(steps, batch, weight.shape[1]), gates.new_empty(gates.shape)
    cells = floats(batch, 0 if is_gru else columns // 4)
    alignments, queries = floats(batch, tokens), floats(batch, channels)
    rest = alignments, queries, floats(batch, 2, tokens), floats(items)
    status = empty_status(gates.new_empty(items, 0))
    cell, trace = (weight, mask, is_gru, is_zoneout), (states, whole, None if is_gru else cells)
    shared = (*attention, lengths, sigmoid) if attention else None
    launch(_native.recurrence, gates.device, cell, shared, gates, (*trace, *rest, status))
    return states, whole, cells, *rest, status


@operator("recurrence_backward", _backward_cost)
def _backward_steps(
    launch: Launch,
    gates: Tensor,
    weight: Tensor,
    mask: Tensor | None,
    is_gru: bool,
    is_zoneout: bool,
    attention: list[Tensor],
    lengths: Tensor | None,
    sigmoid: bool,
    trace: list[Tensor],
    grad_states: Tensor | None,
    grad_cells: Tensor | None,
    grad_alignments: Tensor | None,
) -> list[Tensor]:
    """Returns the members of `RecurrenceGradients`, or without attention only the first."""
    states, cells, alignments, queries, histories, saved = trace
    found = [gates.new_empty(gates.shape)]
    if attention:
        _, keys, memory, *parameters = attention
        contexts = saved.new_empty(*saved.shape, memory.shape[2])
        found += gates.new_empty(queries.shape), contexts
        found += [saved.new_empty(each.shape) for each in (keys, *parameters)]
    cell = weight, mask, is_gru, is_zoneout
    shared = (*attention, lengths, sigmoid) if attention else None
    traced = states, gates, None if is_gru else cells, alignments, queries, histories, saved, None
    upstream = grad_states, None if is_gru else grad_cells, grad_alignments
    padded = (*found, *[None] * (7 - len(found)))
    launch(_native.recurrence_backward, gates.device, cell, shared, traced, upstream, padded)
    return found


@without_autocast
def _backward(
    inputs: Tensor,
    input_weight: Tensor,
    weight: Tensor,
    mask: Tensor | None,
    is_gru: bool,
    is_zoneout: bool,
    attention: list[Tensor],
    lengths: Tensor | None,
    sigmoid: bool,
    states: Tensor,
    cells: Tensor,
    alignments: Tensor,
    gates: Tensor,
    of_attention: list[Tensor],
    grad_states: Tensor | None,
    grad_cells: Tensor | None,
    grad_alignments: Tensor | None,
    wanted: list[bool],
) -> tuple[Tensor | None, Tensor | None, Tensor | None, Tensor | None, list[Tensor]]:
    layer: Any = weight, mask, is_gru, is_zoneout, attention, lengths, sigmoid
    trace = [states, cells, alignments, *of_attention]
    arguments: Any = gates, *layer, trace, grad_states, grad_cells, grad_alignments
    grad_gates, *rest = _backward_steps(*arguments)
    grad_attention = []
    if attention and wanted[4]:
        grad_queries, grad_contexts, grad_keys, *grad_parameters = rest
        grad_to_query = _outer_sum(grad_queries, states[..., : gates.shape[2] // 4])
        grad_memory = alignments.permute(1, 2, 0) @ grad_contexts.transpose(0, 1)
        grad_attention = [grad_to_query, grad_keys, grad_memory, *grad_parameters]
    return (
        grad_gates @ input_weight.to(gates.dtype) if wanted[0] else None,
        _outer_sum(grad_gates, inputs) if wanted[1] else None,
        grad_gates.sum((0, 1), dtype=torch.float32) if wanted[2] else None,
        _outer_sum(grad_gates[1:], states[:-1]) if wanted[3] else None,
        grad_attention,
    )


def _outer_sum(left: Tensor, right: Tensor) -> Tensor:
    """The sum of the outer products, over all steps and items."""
    return left.flatten(0, 1).T @ right.flatten(0, 1)


@operation(
    recurrence_plain.recurrence,
    _backward,
    differentiable=("inputs", "input_weight", "bias", "weight", "attention"),
    outputs=("states", "cells", "alignments", "_gates", "_of_attention", "status"),
)
@without_autocast
def recurrence(
    inputs: Tensor,
    input_weight: Tensor,
    bias: Tensor,
    weight: Tensor,
    mask: Tensor | None,
    is_gru: bool,
    is_zoneout: bool,
    attention: list[Tensor],
    lengths: Tensor | None,
    sigmoid: bool,
    warns_as: str,
) -> tuple[Tensor, Tensor, Tensor, Tensor, list[Tensor], Tensor]:
    given = functional.linear(inputs, input_weight.to(inputs.dtype), bias.to(inputs.dtype))
    states, gates, cells, alignments, *of_attention, status = _forward_steps(
        given, weight, mask, is_gru, is_zoneout, attention, lengths, sigmoid, warns_as
    )
    return states, cells, alignments, gates, of_attention, status
