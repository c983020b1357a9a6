"""What a patched trainer calls. A function that returns `NotImplemented` defers to the original."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from fasttts import compat
from fasttts._alignment.durations import path_from_durations
from fasttts._alignment.segments import slice_segments as _slice_segments
from fasttts._checks import REAL
from fasttts._patch import attention, shims, spectrograms, splines
from fasttts._plain import contents_of, needs_plain, within

__all__ = ["attention", "compat", "shims", "spectrograms", "splines", "within"]

Function = Callable[..., Any]


def preferring(ours: Function) -> Callable[[Function], Function]:
    """A decorator that calls `ours` in place of the trainer's function where it can.

    The original still runs for float64, other devices, tracing, export and `torch.func`.
    """

    def decorate(original: Function) -> Function:
        @functools.wraps(original)
        def either(*arguments: Any, **options: Any) -> Any:
            given = (*arguments, *options.values())
            if not needs_plain() and all(map(_is_supported, given)):
                result = ours(*arguments, **options)
                if result is not NotImplemented:
                    return result
            return original(*map(attention.dense, arguments), **_dense(options))

        return either

    return decorate


def _is_supported(value: object) -> bool:
    if not isinstance(value, Tensor):
        return True
    return (value.is_cpu or value.is_cuda) and (
        value.dtype in REAL or not value.is_floating_point()
    )


def _dense(options: dict[str, Any]) -> dict[str, Any]:
    return {name: attention.dense(value) for name, value in options.items()}


def clip_grad_value_(parameters: Any, clip_value: float | None, norm_type: float = 2) -> Any:
    if norm_type != 2:
        return NotImplemented
    return compat.vits.clip_grad_value_(parameters, clip_value)


def slice_segments(x: Tensor, ids_str: Any, segment_size: int = 4) -> Any:
    if x.dtype not in REAL or not isinstance(ids_str, Tensor) or ids_str.device != x.device:
        return NotImplemented
    return _slice_segments(x, ids_str, segment_size)


def get_segments(x: Tensor, start_idxs: Any, segment_size: int) -> Any:
    return slice_segments(x, start_idxs, segment_size)


def generate_path(duration: Tensor, mask: Tensor) -> Any:
    """From [B,1,T] and [B,1,F,T]. As in VITS, a token ends at the first frame not below its sum."""
    frames = mask.shape[2]
    ends = duration[:, 0].float().cumsum(1).ceil().clamp(0, frames).int()
    whole = ends.diff(dim=1, prepend=torch.zeros_like(ends[:, :1]))
    dtype = mask.dtype if mask.dtype in REAL else torch.float32
    path, _ = path_from_durations(whole, frames, dtype=dtype, return_status=True)
    return (path[:, None] * mask).to(mask.dtype)


_host_values = WeakTensorKeyDictionary()


def host_value(tensor: Tensor) -> Any:
    """`tensor.item()`, which on a GPU is read again only once the tensor has been changed."""
    if tensor.is_inference() or needs_plain():
        return tensor.item()
    known = _host_values.get(tensor)
    state = tensor._version, tensor.data_ptr(), contents_of(tensor)
    if known is None or known[0] != state:
        known = _host_values[tensor] = state, tensor.item()
    return known[1]
