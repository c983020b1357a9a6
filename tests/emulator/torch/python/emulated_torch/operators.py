"""The fused operators that PyTorch uses only on CUDA, written with those that the CPU has."""

import torch
from torch import Tensor

_library = torch.library.Library("aten", "IMPL")


def native_dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    p = 0.0 if train is False else p
    kept = torch.empty_like(x, dtype=torch.bool).bernoulli_(1 - p)
    return x * kept * (1 / (1 - p) if p < 1 else 0), kept


def _thnn_fused_lstm_cell(
    of_input: Tensor,
    of_hidden: Tensor,
    cell: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    gates = _biased(of_input, input_bias) + _biased(of_hidden, hidden_bias)
    i, f, g, o = gates.chunk(4, 1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    new_cell = f * cell + i * g
    found = o * new_cell.tanh(), new_cell, torch.cat([i, f, g, o], 1)
    return tuple(each.to(of_input.dtype) for each in found)


def _thnn_fused_lstm_cell_backward_impl(
    of_hidden: Tensor | None,
    of_cell: Tensor | None,
    cell: Tensor,
    new_cell: Tensor,
    gates: Tensor,
    has_bias: bool,
) -> tuple[Tensor | None, ...]:
    i, f, g, o = gates.chunk(4, 1)
    squashed = new_cell.tanh()
    of_hidden = torch.zeros_like(cell) if of_hidden is None else of_hidden
    total = of_hidden * o * (1 - squashed**2) + (0 if of_cell is None else of_cell)
    parts = [
        total * g * i * (1 - i),
        total * cell * f * (1 - f),
        total * i * (1 - g**2),
        of_hidden * squashed * o * (1 - o),
    ]
    of_gates = torch.cat(parts, 1)
    return of_gates, total * f, of_gates.sum(0) if has_bias else None


def _thnn_fused_gru_cell(
    of_input: Tensor,
    of_hidden: Tensor,
    hidden: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    input_r, input_z, input_n = _biased(of_input, input_bias).chunk(3, 1)
    hidden_r, hidden_z, hidden_n = _biased(of_hidden, hidden_bias).chunk(3, 1)
    r, z = (input_r + hidden_r).sigmoid(), (input_z + hidden_z).sigmoid()
    n = (input_n + r * hidden_n).tanh()
    found = n + z * (hidden - n), torch.cat([r, z, n, hidden, hidden_n], 1)
    return tuple(each.to(of_input.dtype) for each in found)


def _thnn_fused_gru_cell_backward(
    gradient: Tensor, saved: Tensor, has_bias: bool
) -> tuple[Tensor | None, ...]:
    r, z, n, hidden, hidden_n = saved.chunk(5, 1)
    of_n = gradient * (1 - z) * (1 - n**2)
    of_r, of_z = of_n * hidden_n * r * (1 - r), gradient * (hidden - n) * z * (1 - z)
    of_gates = torch.cat([of_r, of_z, of_n], 1), torch.cat([of_r, of_z, of_n * r], 1)
    return *of_gates, gradient * z, *(each.sum(0) if has_bias else None for each in of_gates)


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    """A kernel computes in at least float32."""
    wide = gates.to(torch.promote_types(gates.dtype, torch.float32))
    return wide if bias is None else wide + bias


for _kernel in (
    native_dropout,
    _thnn_fused_lstm_cell,
    _thnn_fused_lstm_cell_backward_impl,
    _thnn_fused_gru_cell,
    _thnn_fused_gru_cell_backward,
):
    _library.impl(_kernel.__name__, _kernel, "CUDA")
for _name in ("_use_cudnn_ctc_loss", "_use_miopen_ctc_loss"):
    for _overload in ("", ".Tensor"):
        _library.impl(_name + _overload, lambda *_: False, "CUDA")
