"""The torch operations that a trace may contain, and one spelling for those that rules match.

None of them has a side effect but on the random generator. Any other ends the trace.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fasttts._patch.fusion.graph import VIEWS, Node

RANDOM = frozenset({"rand", "randn", "rand_like", "randn_like"})
MAKERS = frozenset({"zeros", "ones", "new_zeros", "new_ones", "rand", "randn"})
"""These take a shape."""
ELEMENTWISE = frozenset(
    {"add", "sub", "mul", "div", "pow", "neg", "abs", "square", "sqrt", "rsqrt", "reciprocal"}
    | {"exp", "log", "log1p", "sin", "cos", "tanh", "sigmoid", "logsigmoid", "softplus"}
    | {"relu", "leaky_relu", "gelu", "silu", "elu", "mish", "clamp", "clamp_min", "clamp_max"}
    | {"dropout", "to", "clone", "contiguous", "detach", "flip", "layer_norm", "softmax"}
    | {"zeros_like", "ones_like", "rand_like", "randn_like", "where", "masked_fill"}
)
"""The result of these has the shape to which their tensors are broadcast."""
CASTS = frozenset({"to", "type_as", "float", "half", "bfloat16"})
_OTHERS = frozenset(
    {"conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d", "linear", "matmul", "bmm"}
    | {"sum", "mean", "cat", "concat", "stack", "pad", "repeat", "repeat_interleave", "arange"}
    | {"avg_pool1d", "avg_pool2d", "interpolate", "glu", "group_norm", "l1_loss", "mse_loss"}
    | {"logdet", "inverse"}
)
NAMES = (RANDOM | MAKERS | ELEMENTWISE | CASTS | VIEWS | _OTHERS) - {"channels", "getitem", "alias"}
FUNCTIONS = {
    getattr(owner, name): name
    for owner in (torch, functional)
    for name in NAMES - CASTS
    # The one in `torch` has other arguments than the one in `functional`.
    if hasattr(owner, name) and (owner is functional or name not in ("dropout", "layer_norm"))
}

Call = tuple[str, Callable[..., Any], tuple[Any, ...]]


def _axes(x: Node, given: Any) -> tuple[int, ...]:
    return tuple(axis % len(x.shape) for axis in _sizes([given]))


def _sizes(given: Any) -> tuple[Any, ...]:
    """They may come one by one, or in a list."""
    return tuple(given[0] if len(given) == 1 and isinstance(given[0], list | tuple) else given)


def _for_each_axis(weight: Node, *options: Any) -> list[tuple[int, ...]]:
    found, axes = [_sizes([each]) for each in options], len(weight.shape) - 2
    if not all(isinstance(number, int) for each in found for number in each):
        raise TypeError("the padding is given by its name")
    return [each * axes if len(each) == 1 else each for each in found]


def _conv(
    input: Node,
    weight: Node,
    bias: Node | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Call:
    if len(input.shape) != len(weight.shape):
        raise TypeError("it has no batch")
    function = torch.conv1d if len(weight.shape) == 3 else torch.conv2d
    options = _for_each_axis(weight, stride, padding, dilation)
    return "conv", function, (input, weight, bias, *options, groups)


def _conv_transpose(input: Node, weight: Node, bias: Node | None = None, *options: Any) -> Call:
    if len(input.shape) != len(weight.shape):
        raise TypeError("it has no batch")
    function = torch.conv_transpose1d if len(weight.shape) == 3 else torch.conv_transpose2d
    return "conv_transpose", function, (input, weight, bias, *options)


def _reduction(name: str) -> Callable[..., Call]:
    def call(input: Node, dim: Any = None, keepdim: bool = False) -> Call:
        axes = None if dim is None else tuple(sorted(_axes(input, dim)))
        return name, getattr(torch, name), (input, axes, keepdim)

    return call


def _transpose(input: Node, dim0: int, dim1: int) -> Call:
    order = list(range(len(input.shape)))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return "permute", torch.permute, (input, tuple(order))


def _layer_norm(
    input: Node, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Call:
    shape = _sizes([normalized_shape])
    return "layer_norm", functional.layer_norm, (input, shape, weight, bias, eps)


def _loss(name: str) -> Callable[..., Call]:
    def call(input: Node, target: Node, *, reduction: str = "mean") -> Call:
        if reduction != "mean" or input.shape != target.shape:
            raise TypeError("it is not a mean over equal shapes")
        return name, getattr(functional, name), (input, target)

    return call


def _unary(name: str) -> Callable[..., Call]:
    return lambda input: (name, getattr(torch, name), (input,))


def _binary(name: str) -> Callable[..., Call]:
    return lambda input, other: (name, getattr(torch, name), (input, other))


def _gelu(input: Node, approximate: str = "none") -> Call:
    if approximate != "none":
        raise TypeError("it is not the exact one")
    return "gelu", functional.gelu, (input,)


def _cat(tensors: Any, dim: int = 0) -> Call:
    return "cat", torch.cat, (tuple(tensors), *_axes(tensors[0], dim))


_SPELLINGS: dict[str, Callable[..., Call]] = {
    **{name: _unary(name) for name in ("tanh", "sigmoid", "exp", "log", "abs", "rsqrt", "sqrt")},
    **{name: _unary(name) for name in ("relu", "detach", "logdet", "zeros_like", "ones_like")},
    **{name: _binary(name) for name in ("add", "sub", "mul", "div", "pow")},
    **{name: _reduction(name) for name in ("sum", "mean")},
    **{name: _loss(name) for name in ("l1_loss", "mse_loss")},
    **dict.fromkeys(("conv1d", "conv2d"), _conv),
    **dict.fromkeys(("conv_transpose1d", "conv_transpose2d"), _conv_transpose),
    **dict.fromkeys(("cat", "concat"), _cat),
    "gelu": _gelu,
    "layer_norm": _layer_norm,
    "transpose": _transpose,
    "square": lambda input: ("pow", torch.pow, (input, 2)),
    "permute": lambda x, *order: ("permute", torch.permute, (x, _axes(x, _sizes(order)))),
    "flip": lambda x, *axes: ("flip", torch.flip, (x, _axes(x, _sizes(axes)))),
    # A fused layer's result may have other strides than the trainer's, and so not allow a view.
    "view": lambda x, *sizes: _reshape(x, _sizes(sizes)),
    "reshape": lambda x, *sizes: _reshape(x, _sizes(sizes)),
    "contiguous": lambda x: ("contiguous", Tensor.contiguous, (x,)),
    "leaky_relu": lambda input, negative_slope=0.01: (
        "leaky_relu",
        functional.leaky_relu,
        (input, negative_slope),
    ),
}


def _reshape(x: Node, sizes: tuple[Any, ...]) -> Call:
    if any(isinstance(each, torch.dtype) for each in sizes):
        raise TypeError("it views the bits as another type")
    return "reshape", torch.reshape, (x, sizes)


def spelled(name: str, function: Any, args: Any, options: Any) -> tuple[Call, dict[str, Any]]:
    """The call as rules know it. One with further options gets a name that no rule matches."""
    if name in MAKERS:
        first = name.startswith("new_")
        sizes = options.pop("size", None) or _sizes(args[first:])
        return (name, function, (*args[:first], tuple(sizes))), options
    if name not in _SPELLINGS:
        return (name, function, args), options
    try:
        return _SPELLINGS[name](*args, **options), {}
    except TypeError:
        return ("alias" if name in VIEWS else "", function, args), options
