"""The self-attention of Glow-TTS and VITS."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fasttts import _native
from fasttts._attention import plain
from fasttts._binding import Cost, Launch, empty_gradients, empty_status, operator
from fasttts._checks import LENGTHS, REAL, FixedCheck
from fasttts._examples import example, ragged, variable
from fasttts._failures import optional_status
from fasttts._operation import operation
from fasttts._plain import is_recording, needs_plain
from fasttts._precision import attends_in_tf32

_check_heads, _check_channels = (
    FixedCheck(
        "relative_attention",
        **dict.fromkeys("qkv", (axes, REAL)),
        lengths=LENGTHS,
        rel_keys=("KWd?", REAL),
        rel_values=("VWd?", REAL),
    )
    for axes in ("BHTd", "BCT")
)


@optional_status
def relative_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    lengths: Tensor | None = None,
    *,
    rel_keys: Tensor | None = None,
    rel_values: Tensor | None = None,
    dropout: float = 0.0,
    proximal_bias: bool = False,
    band_limit: int | None = None,
    causal: bool = False,
    heads: int | None = None,
    return_status: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Self-attention with relative keys and values, in memory that is linear in T.

    With r = j - i, and tables that count as zero for |r| above their window w:

        P[i,j] = softmax over j of q[i] . (k[j] + rel_keys[w + r]) / sqrt(d)
        output[i] = sum over j of dropout(P[i,j]) * (v[j] + rel_values[w + r])

    The output has the shape, dtype and order in memory of `q`. Its padding is zero. It has
    gradients for `q`, `k`, `v` and the tables.

    Args:
        q: [B,H,T,d], as are `k` and `v`. d is at most 1024. On a GPU, tensor cores are used if d is
            at most 128, and all three are float16 or all bfloat16. They are also used for float32
            if PyTorch's own matrix products may use TF32.
        lengths: [B] of int32 or int64. None means T for every item.
        rel_keys: [2w+1,d] or [1,2w+1,d] if the heads share it, and else [H,2w+1,d]. w is at most
            16. With no tables this is plain attention.
        rel_values: The table for the values, with the shapes that `rel_keys` may have.
        dropout: The probability that a weight is dropped. Pass 0 when not training. The mask
            follows `torch.manual_seed`.
        proximal_bias: Whether to add -ln(1 + |r|) to the scores.
        band_limit: Hides the keys with |r| above it.
        causal: Whether to hide the keys with r above 0.
        heads: If given, `q`, `k`, `v` and the output have the trainers' shape, `[B,heads*d,T]`.
        return_status: Whether to return a pair, with `status` [B] second.
    """
    check = _check_heads if heads is None else _check_channels
    rel_keys, rel_values = _with_heads(rel_keys), _with_heads(rel_values)
    check.tensors(q, k, v, lengths, rel_keys, rel_values)
    if heads is not None:
        check.count("heads", heads)
        if heads == 0 or not (is_recording() or q.shape[1] % heads == 0):
            raise check.error(f"heads is {heads}, but must divide the {q.shape[1]} channels")
        q, k, v = (split_heads(tensor, heads) for tensor in (q, k, v))
    if not isinstance(dropout, (int, float)):
        raise check.error(f"dropout is {type(dropout).__name__}, not a number", TypeError)
    if band_limit is not None:
        check.count("band_limit", band_limit)

    # The seed is drawn on the device, so that it changes between replays of a captured graph.
    has_seed = dropout > 0 and not needs_plain()
    seed = torch.randint(2**62, (1,), device=q.device) if has_seed else None
    options = float(dropout), bool(proximal_bias), band_limit, bool(causal)
    warns_as = check.warns_as(return_status, lengths)
    attend = _attention_in_tf32 if attends_in_tf32(q, k, v) else _attention
    output, status = attend(q, k, v, lengths, rel_keys, rel_values, seed, *options, warns_as)
    if heads is not None:
        output = join_heads(output)
    return (output, status) if return_status else output


def split_heads(tensor: Tensor, heads: int) -> Tensor:
    """A view of [B,heads * d,T] as [B,heads,T,d]."""
    batch, channels, tokens = tensor.shape
    return tensor.reshape(batch, heads, channels // heads, tokens).transpose(2, 3)


def join_heads(tensor: Tensor) -> Tensor:
    if is_recording():  # An export cannot prove that the view below is valid for every length.
        return tensor.transpose(1, 2).flatten(2).transpose(1, 2)
    return tensor.transpose(2, 3).flatten(1, 2)


def _with_heads(table: Tensor | None) -> Tensor | None:
    return table[None] if isinstance(table, Tensor) and table.ndim == 2 else table


def _needs_packing(tensors: list[Tensor], *tables: Tensor | None) -> bool:
    dtype, channels = tensors[0].dtype, tensors[0].shape[3]
    in_place = all(tensor.stride(3) == 1 and tensor.dtype == dtype for tensor in tensors)
    has_tables = any(table is not None for table in tables)
    return has_tables or not (in_place and _native.attention_fills_tile(channels))


def _cost(
    q: Tensor, k: Tensor, v: Tensor, rel_keys: Tensor | None, rel_values: Tensor | None
) -> Cost:
    return Cost(1 + _needs_packing([q, k, v], rel_keys, rel_values), 4 * q.numel() * q.shape[2])


def _backward_cost(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    rel_keys: Tensor | None,
    rel_values: Tensor | None,
    gradient: Tensor,
    wanted: list[bool],
) -> Cost:
    packs = _needs_packing([q, k, v, gradient], rel_keys, rel_values)
    return Cost(1 + packs + any(wanted[1:3]) + any(wanted[3:]), 8 * q.numel() * q.shape[2])


def _tf32_cost(q: Tensor) -> Cost:
    """Packing always runs, since it is what rounds the operands."""
    return Cost(2, 4 * q.numel() * q.shape[2])


def _tf32_backward_cost(q: Tensor, wanted: list[bool]) -> Cost:
    return Cost(2 + any(wanted[1:3]) + any(wanted[3:]), 8 * q.numel() * q.shape[2])


def _forward_body(
    launch: Launch,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    lengths: Tensor | None,
    rel_keys: Tensor | None,
    rel_values: Tensor | None,
    seed: Tensor | None,
    dropout: float,
    proximal_bias: bool,
    band_limit: int | None,
    causal: bool,
    saves: bool,
    warns_as: str,
) -> tuple[Tensor, Tensor, Tensor]:
    batch, heads, tokens, channels = q.shape
    # The other sizes may be symbolic, so C++ is asked about one token.
    size = batch * heads * tokens * _native.attention_saved_per_token(int(channels)) if saves else 0
    saved = q.new_empty(size, dtype=torch.float32)
    output, status = torch.empty_like(q), empty_status(q)
    inputs = q, k, v, lengths, rel_keys, rel_values, seed
    options = dropout, proximal_bias, band_limit, causal, False
    outputs = output, saved if saves else None, status
    launch(_native.relative_attention, q.device, inputs, options, *outputs)
    return output, saved, status


_Gradients = tuple[Tensor | None, Tensor | None, Tensor | None, Tensor | None, Tensor | None]


def _backward_body(
    launch: Launch,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    lengths: Tensor | None,
    rel_keys: Tensor | None,
    rel_values: Tensor | None,
    seed: Tensor | None,
    dropout: float,
    proximal_bias: bool,
    band_limit: int | None,
    causal: bool,
    saved: Tensor,
    gradient: Tensor,
    wanted: list[bool],
) -> _Gradients:
    inputs = q, k, v, lengths, rel_keys, rel_values, seed
    options = dropout, proximal_bias, band_limit, causal, False
    found: _Gradients = empty_gradients(wanted, q, k, v, rel_keys, rel_values)
    launch(_native.relative_attention_backward, q.device, inputs, options, saved, gradient, found)
    return found


def _plain(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    lengths: Tensor | None,
    rel_keys: Tensor | None,
    rel_values: Tensor | None,
    seed: Tensor | None,
    dropout: float,
    proximal_bias: bool,
    band_limit: int | None,
    causal: bool,
    warns_as: str,
) -> tuple[Tensor, Tensor]:
    """With a seed it drops the weights that the kernel drops, as double backward needs."""
    kept = None if seed is None else dropout_mask(q, seed, dropout)
    options = dropout, proximal_bias, band_limit, causal
    return plain.relative(q, k, v, lengths, rel_keys, rel_values, kept, options, warns_as)


@torch.no_grad()
def dropout_mask(q: Tensor, seed: Tensor, dropout: float) -> Tensor:
    """The kernel's mask [B,H,T,T]. With one-hot values, the kernel's output is its weights."""
    parts = []
    for columns in torch.eye(q.shape[2], device=q.device).split(128, 1):
        values = columns.expand(*q.shape[:2], -1, -1)
        zeros = torch.zeros(values.shape, device=q.device)
        options = dropout, False, None, False
        parts.append(_forward(zeros, zeros, values, None, None, None, seed, *options, False, "")[0])
    return torch.cat(parts, 3) != 0


def _in_tf32(body: Callable[..., Any]) -> Callable[..., Any]:
    """The same body, with the last of its native options, `allow_tf32`, turned on."""

    @functools.wraps(body)
    def changed(launch: Launch, *arguments: Any) -> Any:
        def allowing(function: Any, device: Any, inputs: Any, options: Any, *rest: Any) -> None:
            launch(function, device, inputs, (*options[:-1], True), *rest)

        return body(allowing, *arguments)

    return changed


_with_gradients = functools.partial(
    operation,
    _plain,
    differentiable=("q", "k", "v", "rel_keys", "rel_values"),
    outputs=("output", "_saved", "status"),
)
_forward = operator("relative_attention", _cost)(_forward_body)
_backward = operator("relative_attention_backward", _backward_cost)(_backward_body)
_attention = _with_gradients(_backward)(_forward)

# The released schemas have no room for the option, so TF32 has operators of its own.
_forward_in_tf32 = operator("relative_attention_tf32", _tf32_cost)(_in_tf32(_forward_body))
_backward_in_tf32 = operator("relative_attention_tf32_backward", _tf32_backward_cost)(
    _in_tf32(_backward_body)
)
_attention_in_tf32 = _with_gradients(_backward_in_tf32)(_forward_in_tf32)


def _plain_example(*given: Tensor, proximal_bias: bool = False, band: int | None = None) -> Tensor:
    q, k, v, lengths, rel_keys, rel_values = given
    options = 0.0, proximal_bias, band, False
    return plain.relative(q, k, v, lengths, rel_keys[None], rel_values, None, options)[0]


@example(
    lambda *given: relative_attention(*given[:4], rel_keys=given[4], rel_values=given[5]),
    _plain_example,
    "relative_attention",
)
def _example(batch: int, length: int, channels: int = 32) -> tuple[Tensor, ...]:
    q, k, v = (variable(batch, 2, length, channels) for _ in range(3))
    return q, k, v, ragged(batch, length, 3), variable(9, channels), variable(2, 9, channels)


def _banded(*given: Tensor) -> Tensor:
    q, k, v, lengths, keys, values = given
    return relative_attention(
        q,
        k,
        v,
        lengths,
        rel_keys=keys,
        rel_values=values,
        heads=2,
        proximal_bias=True,
        band_limit=3,
    )


def _plain_banded(*given: Tensor) -> Tensor:
    q, k, v = (split_heads(tensor, 2) for tensor in given[:3])
    return join_heads(_plain_example(q, k, v, *given[3:], proximal_bias=True, band=3))


@example(_banded, _plain_banded, "relative_attention/banded")
def _banded_example(batch: int, length: int, channels: int = 32) -> tuple[Tensor, ...]:
    q, k, v = (variable(batch, 2 * channels, length) for _ in range(3))
    return q, k, v, ragged(batch, length, 3), variable(5, channels), variable(2, 5, channels)
