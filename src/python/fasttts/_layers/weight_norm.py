"""Weight norm and the cast to 16 bits, for all of a network's tensors at once."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.jit import is_tracing  # type: ignore[attr-defined]

from fasttts import _native
from fasttts._binding import Cost, Launch, operator
from fasttts._checks import ANY_REAL
from fasttts._examples import example, variable
from fasttts._layers.lists import check_lists, copies, dense, dense_like
from fasttts._operation import operation
from fasttts._plain import widened
from fasttts._value_check import ValueCheck


def weight_norm(
    v: Sequence[Tensor], g: Sequence[Tensor | None], dtype: torch.dtype | None = None
) -> list[Tensor]:
    """Returns `(g * v / norm(v)).to(dtype)` for each pair, with one norm for each entry of axis 0.

    This is PyTorch's weight norm with `dim=0`, for any kind of convolution. Where `g` is None the
    result is `v.to(dtype)`, so plain weights and biases can share the same launches. A result that
    is not used gives no gradient to its `v` and `g`. Nothing but `v` and `g` is kept for the
    backward pass.

    Args:
        v: Tensors of any shapes, on one device. One that has a `g` needs at least two axes.
        g: For each `v` of shape [C,...], a tensor of shape [C] or [C,1,...], or None.
        dtype: That of the results. By default each has the dtype of its `v`.
    """
    check = ValueCheck("weight_norm")
    check_lists(check, v=v, g=g, optional="g")
    if len(g) != len(v):
        raise check.error(f"g has {len(g)} entries, but v has {len(v)}")
    if dtype is not None and dtype not in ANY_REAL:
        raise check.error(f"dtype is {dtype}, but must be a real dtype", TypeError)

    # Frozen tensors go apart from the others, or their results would require a gradient.
    groups: dict[tuple[torch.dtype, bool], list[int]] = defaultdict(list)
    checks_shapes = not is_tracing()  # A trace's sizes are tensors, and reading one warns.
    for index, (direction, gain) in enumerate(zip(v, g, strict=True)):
        result_dtype, learns = direction.dtype if dtype is None else dtype, direction.requires_grad
        if gain is not None:
            if checks_shapes:
                _check_shapes(check, index, direction.shape, gain)
            learns = learns or gain.requires_grad
        elif result_dtype == direction.dtype:
            continue
        groups[result_dtype, learns].append(index)

    weights = list(v)
    for (result_dtype, _), chosen in groups.items():
        function = _plain if result_dtype == torch.float64 else _weight_norm
        found = function([v[i] for i in chosen], [g[i] for i in chosen], result_dtype)
        for index, weight in zip(chosen, found, strict=True):
            weights[index] = weight
    return weights


def _check_shapes(check: ValueCheck, index: int, shape: torch.Size, g: Tensor) -> None:
    if len(shape) < 2 or math.prod(shape[1:]) == 0:
        complaint = "but needs elements on at least two axes to have a g"
        raise check.error(f"v[{index}] has shape {list(shape)}, {complaint}")
    if g.ndim == 0 or not g.size(0) == g.numel() == shape[0]:
        complaint = f"but must have one element for each of the {shape[0]} rows of v[{index}]"
        raise check.error(f"g[{index}] has shape {list(g.shape)}, {complaint}")


def _plain(v: list[Tensor], g: list[Tensor | None], dtype: torch.dtype) -> list[Tensor]:
    weights = []
    for direction, gain in zip(v, g, strict=True):
        weight = direction.double() if dtype == torch.float64 else widened(direction)
        if gain is not None:
            norm = weight.square().sum(list(range(1, weight.dim())), keepdim=True).sqrt()
            weight = weight * (gain.reshape_as(norm) / norm)
        weights.append(weight.to(dtype))
    return weights


def _backward_cost(gradient: list[Tensor], v: list[Tensor]) -> Cost:
    return Cost(_native.weight_norm_launches(len(v), True) + copies(v, gradient))


@operator("weight_norm_backward", _backward_cost)
def _backward_kernel(
    launch: Launch,
    gradient: list[Tensor],
    v: list[Tensor],
    g: list[Tensor | None],
    wanted: list[bool],
) -> tuple[list[Tensor], list[Tensor]]:
    """The second list has nothing for a `g` that is None."""
    v = dense(v)
    grad_v = [torch.empty_like(each) for each in v] if wanted[0] else []
    grad_g = [torch.empty_like(each) if wanted[1] and each is not None else None for each in g]
    launch(_native.weight_norm_backward, v[0].device, dense_like(gradient, v), v, g, grad_v, grad_g)
    return grad_v, [each for each in grad_g if each is not None]


def _backward(
    gradient: list[Tensor | None], v: list[Tensor], g: list[Tensor | None], wanted: list[bool]
) -> tuple[list[Tensor | None], list[Tensor | None]]:
    used = [index for index, each in enumerate(gradient) if each is not None]
    given = [each for each in gradient if each is not None]
    found_v, found_g = _backward_kernel(given, [v[i] for i in used], [g[i] for i in used], wanted)
    with_g = [index for index in used if g[index] is not None]
    return _placed(found_v, used, len(v)), _placed(found_g, with_g, len(v))


def _placed(tensors: list[Tensor], places: list[int], length: int) -> list[Tensor | None]:
    if len(tensors) == length:
        return list(tensors)
    placed: list[Tensor | None] = [None] * length
    for index, tensor in enumerate(tensors):
        placed[places[index]] = tensor
    return placed


@operation(_plain, _backward, differentiable=("v", "g"), keeps_saved=True)
@operator("weight_norm", lambda v: Cost(_native.weight_norm_launches(len(v), False) + copies(v)))
def _weight_norm(
    launch: Launch, v: list[Tensor], g: list[Tensor | None], dtype: torch.dtype
) -> list[Tensor]:
    v = dense(v)
    weights = [torch.empty_like(each, dtype=dtype) for each in v]
    launch(_native.weight_norm, v[0].device, v, g, weights)
    return weights


def _with_biases(v: list[Tensor], g: list[Tensor], biases: list[Tensor]) -> list[Tensor]:
    return weight_norm(v + biases, [*g, *[None] * len(biases)], widened(g[0]).dtype)


def _as_pytorch_does(v: list[Tensor], g: list[Tensor], biases: list[Tensor]) -> list[Tensor]:
    return [torch._weight_norm(*pair, 0) for pair in zip(v, g, strict=True)] + biases


@example(_with_biases, _as_pytorch_does, "weight_norm", is_drop_in=True)
def _example(
    batch: int, length: int, channels: int = 192
) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
    v = [variable(channels, length, 3), variable(batch, length, 5, 1)]
    g = [variable(channels, 1, 1), variable(batch, 1, 1, 1)]
    return v, g, [variable(channels), variable(batch)]
