"""What follows a convolution in a vocoder or a discriminator: bias, residual and leaky ReLU."""

import math
from typing import Any, Literal, overload

import torch
from torch import Tensor
from torch.nn import functional

from fasttts import _native
from fasttts._binding import Cost, Launch, empty_contiguous, operator, promoted
from fasttts._checks import FixedCheck
from fasttts._examples import example, ragged, variable
from fasttts._layers.mask import MASK, masked, real_mask
from fasttts._operation import operation
from fasttts._plain import widened, within

_Gradients = tuple[Tensor | None, Tensor | None, Tensor | None]

_check = FixedCheck("bias_leaky_relu", x="BCT", bias="C?", residual="BCT?", mask=MASK)
_check_images = FixedCheck("bias_leaky_relu", x="BCHW", bias="C?", residual="BCHW?")


@overload
def bias_leaky_relu(
    x: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    slope: float,
    return_sum: Literal[False] = False,
) -> Tensor: ...
@overload
def bias_leaky_relu(
    x: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    slope: float,
    return_sum: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def bias_leaky_relu(
    x: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    slope: float,
    return_sum: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """`leaky_relu(x + bias + residual, slope)`, in one pass each way.

    The backward pass keeps only the mask and the result, which the next convolution keeps anyway.
    The result has the dtype of `x + residual`, and its channels are last if those of `x` are.

    Args:
        x: [B,C,T] or [B,C,H,W], a convolution's output.
        bias: [C]. Pass the convolution's bias here, and run the convolution without it.
        residual: It has the shape of `x`.
        mask: [B,1,T], real or boolean, for an `x` of three axes. It multiplies the results, and
            where it is zero they are zero even if the inputs hold NaN.
        slope: From 0, which is ReLU, to 1. With 1 the result is the sum, and is not kept.
        return_sum: Whether to return `(activation, sum)`, as a residual block needs.
    """
    if isinstance(x, Tensor) and x.ndim == 4:
        _check_images.tensors(x, bias, residual)
        if mask is not None:
            raise _check.error("x has four axes, but with a mask it must be [B, C, T]")
    else:
        _check.tensors(x, bias, residual, mask)
        mask = real_mask(mask, x)
    if not isinstance(slope, (int, float)):
        raise _check.error(f"slope is {type(slope).__name__}, not a number", TypeError)
    if not 0 <= slope <= 1:
        raise _check.error(f"slope is {slope}, but must be from 0 to 1")
    if return_sum:
        return _both(x, bias, residual, mask, float(slope))
    if slope == 1:
        return _sum(x, bias, residual, mask)
    return _activation(x, bias, residual, mask, float(slope))


def _plain_activation(
    x: Tensor, bias: Tensor | None, residual: Tensor | None, mask: Tensor | None, slope: float
) -> Tensor:
    total = widened(x) if bias is None else widened(x) + bias.view(-1, *[1] * (x.dim() - 2))
    total = total if residual is None else total + residual
    return masked(functional.leaky_relu(total, slope), mask).to(promoted(x, residual))


def _plain_sum(
    x: Tensor, bias: Tensor | None, residual: Tensor | None, mask: Tensor | None
) -> Tensor:
    return _plain_activation(x, bias, residual, mask, 1.0)


def _plain_both(
    x: Tensor, bias: Tensor | None, residual: Tensor | None, mask: Tensor | None, slope: float
) -> tuple[Tensor, Tensor]:
    return _plain_activation(x, bias, residual, mask, slope), _plain_sum(x, bias, residual, mask)


def _plain_sum_backward(gradient: Tensor, mask: Tensor | None) -> _Gradients:
    total = masked(widened(gradient), mask)
    return total, total.sum([0, *range(2, total.dim())]), total


def _plain_backward(
    activation: Tensor, gradients: tuple[Tensor | None, ...], mask: Tensor | None, slope: float
) -> _Gradients:
    terms = [widened(each) for each in gradients if each is not None]
    if gradients[0] is not None:
        is_positive = (activation if mask is None else activation * mask.sign()) > 0
        terms[0] = torch.where(is_positive, terms[0], terms[0] * slope)
    return _plain_sum_backward(sum(terms[1:], terms[0]), mask)


def _mergeable(x: Any) -> Any:
    """The kernels view H and W as one axis, which both memory formats allow."""
    if x is None or 1 in x.shape[2:] or x.stride(2) == x.shape[3] * x.stride(3):
        return x
    return x.contiguous()


def _empty_like(x: Tensor, dtype: torch.dtype) -> Tensor:
    if x.is_contiguous() or x.stride(1) != 1:
        return empty_contiguous(x, dtype)
    shape, channels = x.shape, x.shape[1]
    inner = (channels,) if x.dim() == 3 else (shape[3] * channels, channels)
    return x.new_empty_strided(shape, (shape[2] * inner[0], 1, *inner), dtype=dtype)


def _backward_cost(gradient: Tensor, bias_dtype: torch.dtype | None) -> Cost:
    shape = *gradient.shape[:2], math.prod(gradient.shape[2:])
    strides = *gradient.stride()[:2], gradient.stride(-1)
    return Cost(1 + (bias_dtype is not None and _native.bias_leaky_relu_sums_twice(shape, strides)))


@operator("bias_leaky_relu_backward", _backward_cost)
def backward_kernel(
    launch: Launch,
    gradient: Tensor,
    activation: Tensor | None,
    grad_sum: Tensor | None,
    mask: Tensor | None,
    slope: float,
    wants_x: bool,
    bias_dtype: torch.dtype | None,
) -> tuple[Tensor | None, Tensor | None]:
    """`gradient` is that of `activation`, or without one, that of the sum."""
    like = gradient if activation is None else activation
    grad_x = _empty_like(like, like.dtype) if wants_x else None
    grad_bias = None if bias_dtype is None else like.new_empty(like.shape[1], dtype=bias_dtype)
    given = [None, None, gradient] if activation is None else [activation, gradient, grad_sum]
    if like.ndim == 4:
        given = [_mergeable(each) for each in given]
    launch(_native.bias_leaky_relu_backward, like.device, *given, mask, slope, grad_x, grad_bias)
    return grad_x, grad_bias


def _sum_backward(
    gradient: Tensor, mask: Tensor | None, bias_dtype: torch.dtype | None, wanted: list[bool]
) -> _Gradients:
    """Without a mask, the gradient is handed on with no copy."""
    wants_x = mask is not None and (wanted[0] or wanted[2])
    if not (wants_x or wanted[1]):
        return gradient, None, gradient
    bias_dtype = bias_dtype if wanted[1] else None
    grad_x, grad_bias = backward_kernel(gradient, None, None, mask, 1.0, wants_x, bias_dtype)
    grad_x = grad_x if wants_x else gradient
    return grad_x, grad_bias, grad_x


def _backward(
    activation: Tensor,
    gradients: list[Tensor | None],
    mask: Tensor | None,
    slope: float,
    bias_dtype: torch.dtype | None,
    wanted: list[bool],
) -> _Gradients:
    gradient, grad_sum = gradients[0], gradients[1] if len(gradients) == 2 else None
    if gradient is None:
        assert grad_sum is not None
        return _sum_backward(grad_sum, mask, bias_dtype, wanted)
    wants = wanted[0] or wanted[2], bias_dtype if wanted[1] else None
    grad_x, grad_bias = backward_kernel(gradient, activation, grad_sum, mask, slope, *wants)
    return grad_x, grad_bias, grad_x


@operator("bias_leaky_relu")
def kernel(
    launch: Launch,
    x: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    mask: Tensor | None,
    slope: float,
    with_sum: bool,
) -> list[Tensor]:
    activation = _empty_like(x, promoted(x, residual))
    total = torch.empty_like(activation) if with_sum else None
    if x.ndim == 4:
        x, residual = _mergeable(x), _mergeable(residual)
    launch(_native.bias_leaky_relu, x.device, x, bias, residual, mask, slope, activation, total)
    return [activation] if total is None else [activation, total]


_INPUTS = "x", "bias", "residual"


@operation(_plain_sum, _sum_backward, differentiable=_INPUTS, plain_backward=_plain_sum_backward)
def _sum(x: Tensor, bias: Tensor | None, residual: Tensor | None, mask: Tensor | None) -> Tensor:
    return kernel(x, bias, residual, mask, 1.0, False)[0]


@operation(
    _plain_activation,
    _backward,
    differentiable=_INPUTS,
    outputs=("activation",),
    plain_backward=_plain_backward,
)
def _activation(
    x: Tensor, bias: Tensor | None, residual: Tensor | None, mask: Tensor | None, slope: float
) -> Tensor:
    return kernel(x, bias, residual, mask, slope, False)[0]


@operation(
    _plain_both,
    _backward,
    differentiable=_INPUTS,
    outputs=("activation", "total"),
    plain_backward=_plain_backward,
)
def _both(
    x: Tensor, bias: Tensor | None, residual: Tensor | None, mask: Tensor | None, slope: float
) -> tuple[Tensor, Tensor]:
    activation, total = kernel(x, bias, residual, mask, slope, True)
    return activation, total


def _as_trainers_do(x: Tensor, bias: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
    total = x + bias[:, None] + residual
    return functional.leaky_relu(total, 0.1), total


@example(
    lambda x, bias, residual: bias_leaky_relu(x, bias, residual, slope=0.1, return_sum=True),
    _as_trainers_do,
    "bias_leaky_relu",
    is_drop_in=True,
)
def _example(batch: int, length: int, channels: int = 128) -> tuple[Tensor, ...]:
    return variable(batch, channels, length), variable(channels), variable(batch, channels, length)


@example(
    lambda x, bias: bias_leaky_relu(x, bias, slope=0.1),
    lambda x, bias: functional.leaky_relu(x + bias[:, None, None], 0.1),
    "bias_leaky_relu/2d",
    is_drop_in=True,
)
def _image_example(batch: int, length: int, channels: int = 128) -> tuple[Tensor, ...]:
    return variable(batch, channels, length, 3), variable(channels)


@example(
    lambda x, bias, residual, mask: bias_leaky_relu(x, bias, residual, mask, slope=1),
    lambda x, bias, residual, mask: (x + bias[:, None] + residual) * mask,
    "bias_leaky_relu/sum",
    is_drop_in=True,
)
def _sum_example(batch: int, length: int, channels: int = 128) -> tuple[Tensor, ...]:
    mask = within(ragged(batch, length, 2), length)[:, None].float()
    return *_example(batch, length, channels), mask
