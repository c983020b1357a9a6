"""The loops of a teacher-forced decoder, each as one call for all of its steps."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from fasttts._attention import plain
from fasttts._attention.cells import Attention, sizes_of, unrolled
from fasttts._checks import REAL, Check
from fasttts._examples import example, ragged, variable


def unroll_cell(
    inputs: Tensor,
    parameters: Iterable[Tensor],
    *,
    dropout: Tensor | None = None,
    zoneout: Tensor | None = None,
) -> Tensor:
    """Returns the hidden states [S,B,H] of an LSTM or GRU cell whose states start at zero.

    Unlike `nn.LSTM`, it can mask the hidden state that each step passes to the next. The products
    and the result have the dtype of `inputs`, with float32 sums and a float32 cell state.

    Args:
        inputs: [S,B,I], with at least one step and one item.
        parameters: `cell.parameters()` of an `nn.LSTMCell` or an `nn.GRUCell` with biases.
        dropout: [S,B,H]. It multiplies each new hidden state, so draw it with
            `dropout(torch.ones(S, B, H), p)`.
        zoneout: [S,B,H]. Where it is 1 a step keeps the old hidden state, and where it is 0 it
            takes the new one. Give this or `dropout`, or neither.
    """
    cell = _checked_cell(Check("unroll_cell"), inputs, parameters, dropout, zoneout, None)
    return unrolled(inputs, *cell).states


def unroll_attention(
    inputs: Tensor,
    parameters: Iterable[Tensor],
    keys: Tensor,
    memory: Tensor,
    lengths: Tensor | None = None,
    *,
    to_query: Tensor,
    v: Tensor,
    filters: Tensor,
    projection: Tensor,
    normalize: str = "softmax",
    dropout: Tensor | None = None,
    zoneout: Tensor | None = None,
    return_status: bool = False,
) -> tuple[Tensor, ...]:
    """Returns the `states` [S,B,H + M] and the float32 `alignments` [S,B,T] of Tacotron's loop:

        hidden = cell(cat([inputs[s], context]), hidden), with dropout or zoneout
        history = stack([alignment, the sum of all alignments so far])
        context, alignment = location_attention(hidden @ to_query.T, keys, memory, history=history)
        states[s] = cat([hidden, context])

    Everything starts at zero. Arguments that are not listed here are as for `unroll_cell` and
    `location_attention`.

    Args:
        inputs: [S,B,I], the prenet's output for each of S steps.
        parameters: `cell.parameters()` of an LSTM or GRU cell with I + M inputs and H units.
        keys: [B,T,A], projected, and with any bias of the query added.
        memory: [B,T,M], the encoder's output.
        to_query: [A,H], the weight that projects the hidden state to the query.
        filters: [C,2,K], for an odd K.
    """
    check = Check("unroll_attention")
    check.tensor("memory", memory, "BTM", REAL)
    cell = _checked_cell(check, inputs, parameters, dropout, zoneout, memory)
    check.tensor("keys", keys, "BTA", REAL)
    check.lengths("lengths", lengths)
    check.tensor("to_query", to_query, "AH", REAL)
    if isinstance(v, Tensor) and v.dim() == 2:
        v = v.squeeze(0)
    check.tensor("v", v, "A", REAL)
    check.tensor("filters", filters, "C2K", REAL)
    check.tensor("projection", projection, "AC", REAL)
    check.choice("normalize", normalize, ("softmax", "sigmoid"))
    options = normalize == "sigmoid", check.warns_as(return_status, lengths)
    attention = Attention(to_query, keys, memory, v, filters, projection, lengths, *options)
    states, _, alignments, status = unrolled(inputs, *cell, attention)
    return (states, alignments, status) if return_status else (states, alignments)


def _checked_cell(
    check: Check,
    inputs: Tensor,
    parameters: Iterable[Tensor],
    dropout: Tensor | None,
    zoneout: Tensor | None,
    memory: Tensor | None,
) -> tuple[list[Tensor], Tensor | None, bool]:
    """Returns the parameters, the mask, and whether that is zoneout's."""
    check.tensor("inputs", inputs, "SBI", REAL)
    given = list(parameters)
    names = {"weight_ih": "GW", "weight_hh": "GH", "bias_ih": "G", "bias_hh": "G"}
    if len(given) != len(names):
        raise check.error(f"there are {len(given)} parameters, but a cell with biases has 4")
    for (name, axes), tensor in zip(names.items(), given, strict=True):
        check.tensor(name, tensor, axes, REAL)
    (gates, units), width = sizes_of(given[1]), sizes_of(given[0])[1]
    if gates != 3 * units and gates != 4 * units:
        raise check.error(f"weight_hh has shape {[gates, units]}, but must be [4H, H] or [3H, H]")
    if width != (channels := sizes_of(inputs)[2] + (0 if memory is None else sizes_of(memory)[2])):
        raise check.error(f"the cell takes {width} channels, but is given {channels}")
    if dropout is not None and zoneout is not None:
        raise check.error("give dropout or zoneout, and not both")
    name, mask = ("dropout", dropout) if zoneout is None else ("zoneout", zoneout)
    if mask is not None:
        check.tensor(name, mask, "SBH", REAL)
    return given, mask, zoneout is not None


def _cell_parameters(gates: int, units: int, channels: int) -> tuple[Tensor, ...]:
    shapes = (gates * units, channels), (gates * units, units), (gates * units,), (gates * units,)
    return tuple([variable(*shape, scale=0.5 * units**-0.5) for shape in shapes])


def _gru(inputs: Tensor, mask: Tensor, *parameters: Tensor) -> Tensor:
    return unroll_cell(inputs, parameters, zoneout=mask)


def _plain_gru(inputs: Tensor, mask: Tensor, *parameters: Tensor) -> Tensor:
    hidden = [torch.zeros_like(mask[0])]
    for step, kept in zip(inputs, mask, strict=True):
        hidden.append(torch.gru_cell(step, hidden[-1], *parameters).lerp(hidden[-1], kept))
    return torch.stack(hidden[1:])


@example(_gru, _plain_gru, "unroll_cell")
def _cell_example(batch: int, length: int, channels: int = 64) -> tuple[Tensor, ...]:
    """The formula has a loop over the steps, so an export fixes their number."""
    mask = (torch.rand(3, batch * length, channels) < 0.3).float()
    return variable(3, batch * length, channels), mask, *_cell_parameters(3, channels, channels)


def _attend(inputs: Tensor, lengths: Tensor, keys: Tensor, memory: Tensor, *rest: Tensor) -> Any:
    weights: Any = dict(zip(("to_query", "v", "filters", "projection"), rest[:4], strict=True))
    return unroll_attention(inputs, rest[4:], keys, memory, lengths, **weights)


def _plain_attend(
    inputs: Tensor, lengths: Tensor, keys: Tensor, memory: Tensor, *rest: Tensor
) -> tuple[Tensor, Tensor]:
    to_query, v, filters, projection = rest[:4]
    hidden = cell = inputs.new_zeros(inputs.shape[1], to_query.shape[1])
    context, history = torch.zeros_like(memory[:, 0]), torch.zeros_like(keys[..., :2].mT)
    states, alignments = [], []
    for step in inputs:
        hidden, cell = torch.lstm_cell(torch.cat([step, context], 1), (hidden, cell), *rest[4:])
        shared = lengths, keys, memory, v, filters, projection
        context, alignment, _ = plain.location(hidden @ to_query.T, history, *shared, False)
        history = torch.stack([alignment, history[:, 1] + alignment], 1)
        states.append(torch.cat([hidden, context], 1))
        alignments.append(alignment)
    return torch.stack(states), torch.stack(alignments)


@example(_attend, _plain_attend, "unroll_attention")
def _attention_example(batch: int, length: int, channels: int = 64) -> tuple[Tensor, ...]:
    shapes = (channels, channels), (channels,), (4, 2, 5), (channels, 4)
    return (
        variable(2, batch, channels),
        ragged(batch, length, max(3, length // 3)),
        variable(batch, length, channels, scale=0.5),
        variable(batch, length, channels),
        *[variable(*shape, scale=channels**-0.5) for shape in shapes],
        *_cell_parameters(4, channels, 2 * channels),
    )
