"""The attention operations in plain PyTorch."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fasttts._plain import checked_lengths, status_of, widened, within, without_autocast
from fasttts._status import Status


def _softmax(scores: Tensor, visible: Tensor) -> Tensor:
    """A row with nothing visible has zeros."""
    lowest = torch.finfo(scores.dtype).min
    return scores.masked_fill(~visible, lowest).softmax(-1).masked_fill(~visible, 0)


def _dropped(weights: Tensor, dropout: float, kept: Tensor | None) -> Tensor:
    if kept is not None:
        return weights * kept / (1 - dropout if dropout < 1 else 1)
    return functional.dropout(weights, dropout) if dropout > 0 else weights


def _valid(like: Tensor, lengths: Tensor | None, size: Any, warns_as: str) -> tuple[Tensor, Tensor]:
    """Returns a mask [B,T] that is false on padding, and the status."""
    lengths, is_bad = checked_lengths(lengths, like, size)
    failures = (is_bad, Status.BAD_LENGTH), (lengths == 0, Status.EMPTY)
    return within(lengths, size), status_of(like, warns_as, *failures)


@without_autocast
def masked(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    visible: Tensor | None,
    rel_keys: Tensor | None,
    rel_values: Tensor | None,
    dropout: float,
    proximal_bias: bool,
    band_limit: int | None,
    causal: bool,
    kept: Tensor | None = None,
) -> Tensor:
    """Relative attention with any mask that expands to [B,H,queries,keys].

    `kept` is dropout's mask, if it has been drawn already.
    """
    dtype = q.dtype
    if visible is not None:  # Padding may hold NaN.
        q = q.masked_fill(~visible.any(3, keepdim=True), 0)
        k, v = (each.masked_fill(~visible.any(2)[..., None], 0) for each in (k, v))
    q, k, v = widened(q) * q.shape[3] ** -0.5, widened(k), widened(v)
    queries = torch.arange(q.shape[2], device=q.device)[:, None]
    offsets = torch.arange(k.shape[2], device=q.device) - queries
    scores = q @ k.transpose(2, 3)
    if rel_keys is not None:
        by_offset = functional.pad(q @ rel_keys.to(q.dtype).transpose(1, 2), (1, 1))
        rows = rel_keys.shape[1]
        places = (offsets + (rows // 2 + 1)).clamp(min=0).clamp(max=rows + 1)
        scores = scores + by_offset.gather(3, places.expand_as(scores))
    if proximal_bias:
        scores = scores - (1 + offsets.abs().to(q.dtype)).log()

    shown = offsets <= 0 if causal else torch.ones_like(offsets, dtype=torch.bool)
    if band_limit is not None:
        shown = shown & (offsets.abs() <= band_limit)
    weights = _softmax(scores, shown if visible is None else shown & visible)
    weights = _dropped(weights, dropout, kept)

    output = weights @ v
    if rel_values is not None:
        rows = rel_values.shape[1]
        keys = queries + torch.arange(rows, device=q.device) - rows // 2
        places = (keys + 1).clamp(min=0).clamp(max=k.shape[2] + 1)
        near = functional.pad(weights, (1, 1)).gather(3, places.expand(*q.shape[:2], -1, -1))
        output = output + near @ rel_values.to(q.dtype)
    return output.to(dtype)


def relative(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    lengths: Tensor | None,
    rel_keys: Tensor | None,
    rel_values: Tensor | None,
    kept: Tensor | None,
    options: tuple[float, bool, int | None, bool],
    warns_as: str = "",
) -> tuple[Tensor, Tensor]:
    valid, status = _valid(q, lengths, q.shape[2], warns_as)
    visible = valid[:, None, :, None] & valid[:, None, None]
    return masked(q, k, v, visible, rel_keys, rel_values, *options, kept), status


@without_autocast
def xl_weights(
    q: Tensor,
    k: Tensor,
    positions: Tensor,
    content_bias: Tensor | None,
    position_bias: Tensor | None,
    shown: Tensor | None,
) -> Tensor:
    """Transformer-XL's weights [B,H,T,T]. `shown` [B,T] is false for each hidden key."""
    q, k = widened(q), widened(k)
    if shown is not None:
        k = k.masked_fill(~shown[:, None, :, None], 0)
    content, position = (
        q if bias is None else q + bias.to(q.dtype)[:, None]
        for bias in (content_bias, position_bias)
    )
    places = torch.arange(q.shape[2], device=q.device)
    rows = places - places[:, None] + (q.shape[2] - 1)
    scores = content @ k.to(q.dtype).transpose(2, 3)
    by_row = position @ positions.to(q.dtype).transpose(1, 2)
    scores = (scores + by_row.gather(3, rows.expand_as(scores))) * q.shape[3] ** -0.5
    return scores.softmax(3) if shown is None else _softmax(scores, shown[:, None, None])


@without_autocast
def xl(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    positions: Tensor,
    biases: tuple[Tensor | None, Tensor | None],
    lengths: Tensor | None,
    key_mask: Tensor | None,
    dropout: float,
    kept: Tensor | None,
    warns_as: str,
) -> tuple[Tensor, Tensor]:
    valid, status = _valid(q, lengths, q.shape[2], warns_as)
    shown = valid if key_mask is None else valid & (key_mask != 0)
    padding = ~valid[:, None, :, None]
    weights = xl_weights(q.masked_fill(padding, 0), k, positions, *biases, shown)
    v = v.to(weights.dtype).masked_fill(~shown[:, None, :, None], 0)
    return (_dropped(weights, dropout, kept) @ v).masked_fill(padding, 0).to(q.dtype), status


@without_autocast
def location(
    query: Tensor,
    history: Tensor | None,
    lengths: Tensor | None,
    keys: Tensor,
    memory: Tensor | None,
    v: Tensor,
    filters: Any,
    projection: Any,
    sigmoid: bool,
    warns_as: str = "",
) -> tuple[Tensor, Tensor, Tensor]:
    valid, status = _valid(keys, lengths, keys.shape[1], warns_as)
    hidden = widened(query)[:, None] + widened(keys).masked_fill(~valid[..., None], 0)
    if history is not None:
        past = widened(history).masked_fill(~valid[:, None], 0)
        features = functional.conv1d(past, widened(filters), padding="same")
        hidden = hidden + features.transpose(1, 2) @ widened(projection).transpose(0, 1)
    energies = hidden.tanh() @ widened(v)
    weights = _softmax(functional.logsigmoid(energies) if sigmoid else energies, valid)
    if memory is None:
        return weights.new_empty(weights.shape[0], 0), weights, status
    context = weights[:, None] @ widened(memory).masked_fill(~valid[..., None], 0)
    return context[:, 0].to(memory.dtype), weights, status
