"""A recurrent cell over a whole sequence, alone or with attention, in plain PyTorch."""

import torch
from torch import Tensor
from torch.nn import functional

from fasttts._attention import plain
from fasttts._plain import widened


def _cell(gates: Tensor, hidden: Tensor, cell: Tensor, is_gru: bool) -> tuple[Tensor, Tensor]:
    if is_gru:
        reset, update, from_input, from_hidden = gates.chunk(4, 1)
        candidate = (from_input + reset.sigmoid() * from_hidden).tanh()
        return candidate + update.sigmoid() * (hidden - candidate), cell
    admit, forget, candidate, output = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return output.sigmoid() * cell.tanh(), cell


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
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Returns the states, the cells, the alignments and the status."""
    batch, units, weight = inputs.shape[1], weight.shape[0] // 4, widened(weight)
    state = weight.new_zeros(batch, weight.shape[1])
    hidden, cell = state[:, :units], state[:, : 0 if is_gru else units]
    alignment = total = weight.new_zeros(batch, attention[1].shape[1] if attention else 0)
    status = weight.new_zeros(0, dtype=torch.int32)
    states, cells, alignments = [], [], []
    gates = functional.linear(widened(inputs), widened(input_weight), widened(bias))
    for step, given in enumerate(gates.unbind()):
        fresh, cell = _cell(given + state @ weight.T, hidden, cell, is_gru)
        if mask is not None:
            fresh = fresh + mask[step] * (hidden - fresh) if is_zoneout else fresh * mask[step]
        state = hidden = fresh
        if attention:
            to_query, keys, memory, v, filters, projection = attention
            query, history = hidden @ widened(to_query).T, torch.stack([alignment, total], 1)
            shared = keys, widened(memory), v, filters, projection
            context, alignment, status = plain.location(
                query, history, lengths, *shared, sigmoid, "" if step else warns_as
            )
            state, total = torch.cat([hidden, context], 1), total + alignment
        states.append(state)
        cells.append(cell)
        alignments.append(alignment)
    return torch.stack(states).to(inputs.dtype), torch.stack(cells), torch.stack(alignments), status
