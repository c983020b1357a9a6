"""Runs one of PyTorch's cells over a sequence, by arranging its parameters for `recurrence`."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.jit import is_tracing  # type: ignore[attr-defined]

from fasttts._attention.recurrence import recurrence


class Attention(NamedTuple):
    to_query: Tensor
    keys: Tensor
    memory: Tensor
    v: Tensor
    filters: Tensor
    projection: Tensor
    lengths: Tensor | None
    sigmoid: bool
    warns_as: str = ""


class Unrolled(NamedTuple):
    states: Tensor
    """[S,B,H + M]: the hidden state, and then any context."""
    cells: Tensor
    """[S,B,H] of float32, for an LSTM."""
    alignments: Tensor
    status: Tensor


def parameters_of(cell: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh


def sizes_of(tensor: Tensor) -> list[int]:
    """In a trace they become constants, which suits a parameter's sizes and needs no warning."""
    if not is_tracing():
        return list(tensor.shape)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [int(size) for size in tensor.shape]


def unrolled(
    inputs: Tensor,
    parameters: Sequence[Tensor],
    mask: Tensor | None,
    is_zoneout: bool,
    attention: Attention | None = None,
    context_first: bool = False,
) -> Unrolled:
    """With attention, the cell's input is a step of `inputs` [S,B,I] and the last context.

    The products take their factors in the dtype of `inputs`.
    """
    of_input, of_hidden, input_bias, hidden_bias = parameters
    (gates, units), channels = sizes_of(of_hidden), inputs.shape[2]
    is_gru = gates == 3 * units
    if is_gru:  # The two parts of its third gate are kept apart, as a third and a fourth.
        of_input, input_bias = _with_zeros(of_input, 3), _with_zeros(input_bias, 3)
        of_hidden, hidden_bias = _with_zeros(of_hidden, 2), _with_zeros(hidden_bias, 2)
    if attention is not None:
        rest = of_input.shape[1] - channels
        if context_first:
            of_context, of_input = of_input.split([rest, channels], 1)
        else:
            of_input, of_context = of_input.split([channels, rest], 1)
        of_hidden = torch.cat([of_hidden, of_context], 1)
    cell = of_input, input_bias + hidden_bias, of_hidden, mask, is_gru, is_zoneout
    if attention is None:
        return Unrolled(*recurrence(inputs, *cell, [], None, False, ""))
    return Unrolled(*recurrence(inputs, *cell, list(attention[:6]), *attention[6:]))


def _with_zeros(three_gates: Tensor, place: int) -> Tensor:
    gates = list(three_gates.chunk(3))
    return torch.cat([*gates[:place], torch.zeros_like(gates[0]), *gates[place:]])
