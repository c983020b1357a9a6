"""The launches, FLOPs and bytes of one operator."""

import math
import re
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fasttts._binding import costs
from fasttts._diagnose.tensors import tensors_in


class Work(NamedTuple):
    operators: int = 0
    flops: int = 0
    bytes: int = 0

    def plus(self, other: "Work") -> "Work":
        return Work(*map(sum, zip(self, other, strict=True)))


_IDLE = re.compile(r".*empty.*|_unsafe_view|_local_scalar_dense|record_stream|is_pinned")
_TAKES_ONLY_A_SHAPE = re.compile(r".*_like|new_.*|(zero|fill|copy|bernoulli|normal|uniform)_")
_PRODUCTS = {"mm": 0, "bmm": 0, "mv": 0, "dot": 0, "addmm": 1, "baddbmm": 1, "addmv": 1}
"""For each matrix product, this is the position of the left factor among its arguments."""


def of_operator(operator: Any, arguments: Any, options: dict[str, Any], result: object) -> Work:
    name = operator.overloadpacket.__name__
    is_view = operator.is_view or torch.Tag.inplace_view in operator.tags
    if is_view or _IDLE.fullmatch(name) or operator.namespace in ("profiler", "prim"):
        return Work()

    read = arguments[1:] if _TAKES_ONLY_A_SHAPE.fullmatch(name) else arguments
    formals = operator._schema.arguments
    changed = [
        given
        for formal, given in zip(formals, arguments, strict=False)
        if formal.alias_info is not None and formal.alias_info.is_write
    ]
    if name.startswith("_fused_adam") and options.get("grad_scale") is None:
        del changed[1]  # It writes the gradients only to unscale them.
    written = {id(tensor): tensor for tensor in tensors_in((changed, result))}
    moved = bytes_of(read) + bytes_of(written)
    if operator.namespace == "fasttts":
        return Work(*costs[operator.name()](*arguments), moved)
    return Work(1, _flops(name, arguments, result), moved)


def bytes_of(value: object) -> int:
    """An expanded axis is counted once."""
    return sum(
        tensor.itemsize
        * math.prod(n for n, step in zip(tensor.shape, tensor.stride(), strict=True) if step)
        for tensor in tensors_in(value)
        if tensor.layout is torch.strided and not tensor.is_nested
    )


def recurrent_flops(sequence: Tensor, weights: list[Tensor]) -> int:
    """Every matrix of every layer and direction is applied once at each position."""
    matrices = [weight for weight in weights if weight.dim() == 2]
    return 2 * sequence.shape[:-1].numel() * sum(matrix.numel() for matrix in matrices)


def attention_flops(q: Tensor, k: Tensor, v: Tensor) -> int:
    return 2 * q.shape[:-1].numel() * k.shape[-2] * (q.shape[-1] + v.shape[-1])


def _flops(name: str, arguments: Any, result: Any) -> int:
    """Two for each multiply-add of a matrix product or a convolution."""
    passes = 2 if name.endswith("_backward") else 1
    if name in _PRODUCTS:
        return int(2 * result.numel() * arguments[_PRODUCTS[name]].shape[-1])
    if name in ("convolution", "_convolution"):
        return _convolution_flops(result, arguments[0], arguments[1], arguments[6])
    if name == "convolution_backward":
        gradient, source, weight = arguments[:3]
        return sum(arguments[10][:2]) * _convolution_flops(gradient, source, weight, arguments[7])
    if name.startswith("_cudnn_rnn") and "flatten" not in name:
        return passes * recurrent_flops(*arguments[:2])
    if re.match("_scaled_dot_product_.*attention", name):
        return passes * attention_flops(*arguments[passes - 1 : passes + 2])
    return 0


def _convolution_flops(output: Tensor, source: Tensor, weight: Tensor, transposed: bool) -> int:
    return 2 * (source if transposed else output).numel() * weight.shape[1:].numel()
