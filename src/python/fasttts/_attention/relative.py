"""The self-attention of Glow-TTS and VITS."""

from typing import Any

import torch
from torch import Tensor

from fasttts import _native
from fasttts._attention import plain
from fasttts._binding import Cost, Launch, distinct, empty_status, operator
from fasttts._checks import REAL, Check
from fasttts._plain import (
    gradients_by,
    is_recording,
    needs_gradient,
    needs_plain,
    needs_plain_backward,
)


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
) -> Any:
    """Self-attention with relative keys and values, in memory that is linear in T.

    With r = j - i, and tables that count as zero for |r| above their window w:

        P[i,j] = softmax over j of q[i] . (k[j] + rel_keys[w + r]) / sqrt(d)
        output[i] = sum over j of dropout(P[i,j]) * (v[j] + rel_values[w + r])

    The output has the shape, dtype and order in memory of `q`. Its padding is zero. It has
    gradients for `q`, `k`, `v` and the tables.

    Args:
        q: [B,H,T,d], as are `k` and `v`. d is at most 1024. On a GPU, tensor cores are used if all
            three are float16 or all bfloat16, and d is at most 128.
        lengths: [B] of int32 or int64. None means T for every item.
        rel_keys: [2w+1,d] or [1,2w+1,d] if the heads share it, and else [H,2w+1,d]. w is at most
            16. With no tables this is plain attention.
        rel_values: The same.
        dropout: The probability that a weight is dropped. Pass 0 when not training. The mask
            follows `torch.manual_seed`.
        proximal_bias: Whether to add -ln(1 + |r|) to the scores.
        band_limit: Hides the keys with |r| above it.
        causal: Whether to hide the keys with r above 0.
        heads: If given, `q`, `k`, `v` and the output are the trainers' [B,heads * d,T].
        return_status: Whether to return a pair, with `status` [B] second.
    """
    check = Check("relative_attention")
    for name, tensor in (("q", q), ("k", k), ("v", v)):
        check.tensor(name, tensor, "BHTd" if heads is None else "BCT", REAL)
    if heads is not None:
        check.count("heads", heads)
        if heads == 0 or not (is_recording() or q.shape[1] % heads == 0):
            raise check.error(f"heads is {heads}, but must divide the {q.shape[1]} channels")
        q, k, v = (split_heads(tensor, heads) for tensor in (q, k, v))
    check.lengths("lengths", lengths)
    tables = _table(check, "rel_keys", rel_keys, "K"), _table(check, "rel_values", rel_values, "V")
    if not isinstance(dropout, (int, float)):
        raise check.error(f"dropout is {type(dropout).__name__}, not a number", TypeError)
    if band_limit is not None:
        check.count("band_limit", band_limit)

    inputs = q, k, v, lengths, *tables
    options = float(dropout), bool(proximal_bias), band_limit, bool(causal)
    warns_as = check.warns_as(return_status, lengths)
    if needs_plain():
        output, status = plain.relative(*inputs, None, options, warns_as)
    else:
        # Drawn on the device, so that it changes between replays of a captured graph.
        seed = torch.randint(2**62, (1,), device=q.device) if dropout > 0 else None
        if needs_gradient(q, k, v, *tables):
            output, status = _Attention.apply(*distinct(*inputs), seed, options, warns_as)
        else:
            output, _, status = _attend(*inputs, seed, *options, False, warns_as)
    if heads is not None:
        output = join_heads(output)
    return (output, status) if return_status else output


def split_heads(tensor: Tensor, heads: int) -> Tensor:
    """A view of [B,heads * d,T] as [B,heads,T,d]."""
    batch, channels, tokens = tensor.shape
    return tensor.reshape(batch, heads, channels // heads, tokens).transpose(2, 3)


def join_heads(tensor: Tensor) -> Tensor:
    if is_recording():  # An export cannot prove the other form right for every length.
        return tensor.transpose(1, 2).flatten(2).transpose(1, 2)
    return tensor.transpose(2, 3).flatten(1, 2)


def _table(check: Check, name: str, table: Tensor | None, heads_axis: str) -> Tensor | None:
    if table is None:
        return None
    if isinstance(table, Tensor) and table.dim() == 2:
        table = table[None]
    check.tensor(name, table, heads_axis + "Wd", REAL)
    return table


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        lengths: Tensor | None,
        rel_keys: Tensor | None,
        rel_values: Tensor | None,
        seed: Tensor | None,
        options: tuple[object, ...],
        warns_as: str,
    ) -> Any:
        inputs = q, k, v, lengths, rel_keys, rel_values, seed
        output, saved, status = _attend(*inputs, *options, True, warns_as)
        ctx.save_for_backward(*inputs, saved)
        ctx.options = options
        return output, status

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> Any:
        *inputs, saved = ctx.saved_tensors
        if needs_plain_backward(gradient):
            arguments = *inputs[:6], _kept(inputs[0], inputs[6], ctx.options[0]), ctx.options, ""
            return tuple(gradients_by(plain.relative, arguments, ctx.needs_input_grad, [gradient]))
        wanted = [ctx.needs_input_grad[index] for index in _DIFFERENTIABLE]
        found = _attend_backward(*inputs, *ctx.options, saved, gradient, wanted)
        of = [g if needed else None for g, needed in zip(found, wanted, strict=True)]
        return *of[:3], None, *of[3:], None, None, None


@torch.no_grad()
def _kept(q: Tensor, seed: Tensor | None, dropout: float) -> Tensor | None:
    """The kernel's dropout mask [B,H,T,T]. With one-hot values, its output is its weights."""
    if seed is None:
        return None
    parts = []
    for columns in torch.eye(q.shape[2], device=q.device).split(128, 1):
        values = columns.expand(*q.shape[:2], -1, -1)
        zeros = torch.zeros(values.shape, device=q.device)
        options = dropout, False, None, False
        parts.append(_attend(zeros, zeros, values, None, None, None, seed, *options, False, "")[0])
    return torch.cat(parts, 3) != 0


_DIFFERENTIABLE = 0, 1, 2, 4, 5
_ARGUMENTS = (
    "Tensor q, Tensor k, Tensor v, Tensor? lengths, Tensor? rel_keys, Tensor? rel_values,"
    " Tensor? seed, float dropout, bool proximal_bias, SymInt? band_limit, bool causal"
)


def _needs_packing(tensors: list[Tensor], tables: tuple[Tensor | None, ...]) -> bool:
    dtype, channels = tensors[0].dtype, tensors[0].shape[3]
    in_place = all(tensor.stride(3) == 1 and tensor.dtype == dtype for tensor in tensors)
    has_tables = any(table is not None for table in tables)
    return has_tables or not (in_place and _native.attention_fills_tile(channels))


def _cost(q: Tensor, k: Tensor, v: Tensor, _: object, *rest: Any) -> Cost:
    return Cost(1 + _needs_packing([q, k, v], rest[:2]), 4 * q.numel() * q.shape[2])


def _backward_cost(q: Tensor, k: Tensor, v: Tensor, _: object, *rest: Any) -> Cost:
    gradient, wanted = rest[-2:]
    packs = _needs_packing([q, k, v, gradient], rest[:2])
    return Cost(1 + packs + any(wanted[1:3]) + any(wanted[3:]), 8 * q.numel() * q.shape[2])


@operator(
    f"relative_attention({_ARGUMENTS}, bool saves, str warns_as) -> (Tensor, Tensor, Tensor)", _cost
)
def _attend(launch: Launch, *arguments: Any) -> tuple[Tensor, ...]:
    q, saves = arguments[0], arguments[11]
    batch, heads, tokens, channels = q.shape
    # `attention_saved_size`, written here so that shapes can be traced. The native call checks it.
    size = batch * heads * tokens * ((channels + 7) // 8 * 8 + 2)
    saved = q.new_empty(size if saves else 0, dtype=torch.float32)
    output, status = torch.empty_like(q), empty_status(q)
    outputs = output, saved if saves else None, status
    launch(_native.relative_attention, q.device, arguments[:7], arguments[7:11], *outputs)
    return output, saved, status


@operator(
    f"relative_attention_backward({_ARGUMENTS}, Tensor saved, Tensor gradient, bool[] wanted)"
    " -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    _backward_cost,
)
def _attend_backward(launch: Launch, *arguments: Any) -> tuple[Tensor, ...]:
    inputs, options, (saved, gradient, wanted) = arguments[:7], arguments[7:11], arguments[11:]
    found = tuple(
        torch.empty_like(inputs[index]) if needed else None
        for index, needed in zip(_DIFFERENTIABLE, wanted, strict=True)
    )
    backward = _native.relative_attention_backward
    launch(backward, gradient.device, inputs, options, saved, gradient, found)
    return tuple(gradient.new_empty(0) if g is None else g for g in found)
