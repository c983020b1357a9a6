"""The `attention` method of the encoders' layers. The classes stay the trainers' own."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from fasttts import _native
from fasttts._attention.relative import relative_attention
from fasttts._plain import needs_plain


class Padding(NamedTuple):
    """What an encoder gives its layers in place of a [B,1,T,T] mask."""

    mask: Tensor
    lengths: Tensor


def padding(mask: Tensor) -> Any:
    """Turns an encoder's mask [B,1,T] into a `Padding`, or for the plain path a dense mask."""
    if needs_plain():
        return dense(Padding(mask, mask))
    torch._assert_async(
        (mask[..., 1:] <= mask[..., :-1]).all(),
        "fasttts.patch: an encoder's mask must show each item's first tokens, and only those",
    )
    return Padding(mask, mask.count_nonzero((1, 2)))


def dense(value: Any) -> Any:
    return value.mask[:, :, None] * value.mask[..., None] if isinstance(value, Padding) else value


def relative(layer: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any = None) -> Any:
    """The attention of VITS and Glow-TTS. It returns None in place of the weights."""
    if not isinstance(mask, Padding) or (layer.window_size or 0) > _native.max_window:
        return NotImplemented
    tables = {}
    if layer.window_size is not None:
        tables = {"rel_keys": layer.emb_rel_k, "rel_values": layer.emb_rel_v}
    options = {"band_limit": layer.block_length, "heads": layer.n_heads, **_options(layer)}
    return relative_attention(query, key, value, mask.lengths, **tables, **options)[0], None


def rotary(layer: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any = None) -> Any:
    """The attention of Matcha-TTS, with rotary positions. It returns None for the weights."""
    if not isinstance(mask, Padding):
        return NotImplemented
    q, k, v = (tensor.unflatten(1, (layer.n_heads, -1)).mT for tensor in (query, key, value))
    # The rotation's tables are float32, and under autocast so is its result.
    q, k = layer.query_rotary_pe(q).to(v.dtype), layer.key_rotary_pe(k).to(v.dtype)
    return relative_attention(q, k, v, mask.lengths, **_options(layer))[0].mT.flatten(1, 2), None


def _options(layer: Any) -> dict[str, Any]:
    """The layer's options for `relative_attention`.

    Lengths that were counted from a mask are always in range. Asking for the status, and then
    dropping it, saves the copy to the host that a warning would need.
    """
    dropout = layer.drop.p if layer.drop.training else 0.0
    return {"dropout": dropout, "proximal_bias": layer.proximal_bias, "return_status": True}
