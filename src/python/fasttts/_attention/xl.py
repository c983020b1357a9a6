"""The self-attention of Transformer-XL and the Conformer."""

import torch
from torch import Tensor

from fasttts import _native
from fasttts._attention import plain
from fasttts._attention.relative import dropout_mask
from fasttts._binding import Cost, Launch, empty_gradients, empty_status, operator
from fasttts._checks import REAL, Check
from fasttts._examples import example, ragged, variable
from fasttts._failures import optional_status
from fasttts._operation import operation
from fasttts._plain import is_recording, needs_plain, within
from fasttts._precision import attends_in_tf32


@optional_status
def xl_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    positions: Tensor,
    lengths: Tensor | None = None,
    *,
    content_bias: Tensor | None = None,
    position_bias: Tensor | None = None,
    key_mask: Tensor | None = None,
    dropout: float = 0.0,
    return_status: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Transformer-XL's self-attention, as in ESPnet's `RelPositionMultiHeadedAttention`.

        S[i,j] = (q[i] + content_bias) . k[j] + (q[i] + position_bias) . positions[T - 1 + j - i]
        output[i] = sum over j of dropout(softmax over j of S[i,j] / sqrt(d)) * v[j]

    The output has the shape, dtype and order in memory of `q`. It has gradients for `q`, `k`, `v`,
    `positions` and the biases. An item with no visible key has an output of zeros.

    Args:
        q: [B,H,T,d], as are `k` and `v`. T is at most 32,768, and d at most 1024. On a GPU, tensor
            cores are used as in `relative_attention`.
        positions: [H,2T-1,d]. Row T - 1 + r is for the key r places after the query.
        lengths: [B] of int32 or int64. Later tokens are padding, whose output is zero. None means T
            for every item.
        content_bias: [H,d], which is ESPnet's `pos_bias_u`. None means zeros.
        position_bias: [H,d], which is ESPnet's `pos_bias_v`. None means zeros.
        key_mask: [B,T], real or boolean. Where it is zero the key and its value are hidden, but the
            token's query is still computed, as in ESPnet.
        dropout: The probability that a weight is dropped. Pass 0 when not training. The mask
            follows `torch.manual_seed`.
        return_status: Whether to return a pair, with `status` [B] second.
    """
    check = Check("xl_attention")
    for name, tensor in (("q", q), ("k", k), ("v", v)):
        check.tensor(name, tensor, "BHTd", REAL)
    check.tensor("positions", positions, "HRd", REAL)
    rows, tokens = positions.shape[1], q.shape[2]
    if not is_recording() and rows != 2 * tokens - 1 and rows + tokens > 0:
        raise check.error(f"positions has {rows} rows, but must have 2T - 1 for T = {tokens}")
    check.lengths("lengths", lengths)
    for name, bias in (("content_bias", content_bias), ("position_bias", position_bias)):
        if bias is not None:
            check.tensor(name, bias, "Hd", REAL)
    if key_mask is not None:
        check.tensor("key_mask", key_mask, "BT", (*REAL, torch.bool))
        key_mask = key_mask.detach() if key_mask.is_floating_point() else key_mask.float()
    if not isinstance(dropout, (int, float)):
        raise check.error(f"dropout is {type(dropout).__name__}, not a number", TypeError)

    # The seed is drawn on the device, so that it changes between replays of a captured graph.
    has_seed = dropout > 0 and not needs_plain()
    seed = torch.randint(2**62, (1,), device=q.device) if has_seed else None
    inputs = q, k, v, positions, content_bias, position_bias, lengths, key_mask, seed
    options = float(dropout), attends_in_tf32(q, k, v)
    output, status = _attention(*inputs, *options, check.warns_as(return_status, lengths))
    return (output, status) if return_status else output


def _cost(q: Tensor) -> Cost:
    return Cost(2, 6 * q.numel() * q.shape[2])


def _backward_cost(q: Tensor, wanted: list[bool]) -> Cost:
    return Cost(3 + any(wanted[3:]), 12 * q.numel() * q.shape[2])


@operator("xl_attention", _cost)
def _forward(
    launch: Launch,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    positions: Tensor,
    content_bias: Tensor | None,
    position_bias: Tensor | None,
    lengths: Tensor | None,
    key_mask: Tensor | None,
    seed: Tensor | None,
    dropout: float,
    allow_tf32: bool,
    saves: bool,
    warns_as: str,
) -> tuple[Tensor, Tensor, Tensor]:
    batch, heads, tokens, channels = q.shape
    # The other sizes may be symbolic, so C++ is asked about one token.
    size = batch * heads * tokens * _native.attention_saved_per_token(int(channels)) if saves else 0
    saved = q.new_empty(size, dtype=torch.float32)
    output, status = torch.empty_like(q), empty_status(q)
    inputs = q, k, v, positions, content_bias, position_bias, lengths, key_mask, seed
    outputs = output, saved if saves else None, status
    launch(_native.xl_attention, q.device, inputs, dropout, allow_tf32, *outputs)
    return output, saved, status


_Gradient = Tensor | None
_Gradients = tuple[_Gradient, _Gradient, _Gradient, _Gradient, _Gradient, _Gradient]


@operator("xl_attention_backward", _backward_cost)
def _backward(
    launch: Launch,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    positions: Tensor,
    content_bias: Tensor | None,
    position_bias: Tensor | None,
    lengths: Tensor | None,
    key_mask: Tensor | None,
    seed: Tensor | None,
    dropout: float,
    allow_tf32: bool,
    saved: Tensor,
    gradient: Tensor,
    wanted: list[bool],
) -> _Gradients:
    variables = q, k, v, positions, content_bias, position_bias
    found: _Gradients = empty_gradients(wanted, *variables)
    inputs = *variables, lengths, key_mask, seed
    options = dropout, allow_tf32
    launch(_native.xl_attention_backward, q.device, inputs, *options, saved, gradient, found)
    return found


def _plain(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    positions: Tensor,
    content_bias: Tensor | None,
    position_bias: Tensor | None,
    lengths: Tensor | None,
    key_mask: Tensor | None,
    seed: Tensor | None,
    dropout: float,
    allow_tf32: bool,
    warns_as: str,
) -> tuple[Tensor, Tensor]:
    """With a seed it drops the weights that the kernel drops, as double backward needs."""
    kept = None if seed is None else dropout_mask(q, seed, dropout)
    biases = content_bias, position_bias
    return plain.xl(q, k, v, positions, biases, lengths, key_mask, dropout, kept, warns_as)


_attention = operation(
    _plain,
    _backward,
    differentiable=("q", "k", "v", "positions", "content_bias", "position_bias"),
    outputs=("output", "_saved", "status"),
)(_forward)


def _table_for(halves: Tensor) -> Tensor:
    """Makes [H,2T-1,d] from [2,H,T,d], so that an export of an example has one free length."""
    return torch.cat([halves[0], halves[1]], 1)[:, 1:]


@example(
    lambda q, k, v, halves, lengths: xl_attention(q, k, v, _table_for(halves), lengths),
    lambda q, k, v, halves, lengths: plain.xl(
        q, k, v, _table_for(halves), (None, None), lengths, None, 0.0, None, ""
    )[0],
    "xl_attention",
)
def _example(batch: int, length: int, channels: int = 32) -> tuple[Tensor, ...]:
    q, k, v = (variable(batch, 2, length, channels) for _ in range(3))
    return q, k, v, variable(2, 2, length, channels), ragged(batch, length, 3)


def _masked(*given: Tensor) -> Tensor:
    q, k, v, halves, u, w, mask = given
    return xl_attention(q, k, v, _table_for(halves), content_bias=u, position_bias=w, key_mask=mask)


def _plain_masked(*given: Tensor) -> Tensor:
    q, k, v, halves, u, w, mask = given
    return plain.xl(q, k, v, _table_for(halves), (u, w), None, mask, 0.0, None, "")[0]


@example(_masked, _plain_masked, "xl_attention/masked")
def _masked_example(batch: int, length: int, channels: int = 32) -> tuple[Tensor, ...]:
    *sequences, lengths = _example(batch, length, channels)
    return *sequences, variable(2, channels), variable(2, channels), within(lengths, length)
