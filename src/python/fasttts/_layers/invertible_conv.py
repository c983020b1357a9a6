"""Glow-TTS's invertible 1x1 convolution over groups of channels."""

import torch
from torch import Tensor
from torch.jit import is_tracing  # type: ignore[attr-defined]
from torch.nn import functional

from fasttts import _native
from fasttts._binding import Cost, Launch, empty_gradients, operator
from fasttts._checks import FixedCheck
from fasttts._examples import example, variable
from fasttts._layers import flow
from fasttts._layers.flow import Step
from fasttts._layers.mask import MASK, masked, real_mask
from fasttts._operation import operation
from fasttts._plain import widened

_MAX_GROUP: int = _native.max_invertible_conv_group
_Gradients = tuple[Tensor | None, Tensor | None]

_check = FixedCheck("invertible_conv", x="BCT", weight="NN", mask=MASK)


def invertible_conv(x: Tensor, weight: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Multiplies each group of N channels by `weight`, as Glow-TTS's `InvConvNear` does. Returns
    the masked result, and its log-determinant [B] in float32.

    A group has N/2 neighboring channels from each half of `x`. Each frame adds
    `C / N * log(abs(det(weight)))` to the log-determinant. To invert it, pass the weight's inverse.

    Args:
        x: [B,C,T].
        weight: [N,N]. N is 2, 4, 6 or 8, and divides C.
        mask: [B,1,T], real or boolean. It also multiplies each frame's term of the log-determinant.
    """
    _check.tensors(x, weight, mask)
    if not is_tracing():  # A trace's sizes are tensors, and reading one draws a warning.
        order, channels = weight.shape[0], x.shape[1]
        if not 2 <= order <= _MAX_GROUP or order % 2 != 0 or channels % order != 0:
            limits = f"even, from 2 to {_MAX_GROUP}, and divide the {channels} channels of x"
            raise _check.error(f"weight has N = {order}, which must be {limits}")
    return _invertible_conv(x, weight, real_mask(mask, x))


def _plain(x: Tensor, weight: Tensor, mask: Tensor | None) -> Step:
    dtype = torch.promote_types(x.dtype, weight.dtype)
    x, weight = flow.without_padding(x.to(dtype), mask), widened(weight.to(dtype))
    (batch, channels, length), order = x.shape, weight.shape[0]
    groups = x.reshape(batch, 2, -1, order // 2, length).transpose(1, 2)
    y = (weight @ groups.flatten(2, 3)).reshape(groups.shape).transpose(1, 2).reshape(x.shape)
    each_frame = torch.linalg.det(weight).abs().log() * channels / order
    return masked(y, mask).to(dtype), flow.summed(each_frame * x.new_ones(batch, 1, length), mask)


@operator("invertible_conv_backward", lambda wanted: Cost(1 + wanted[1]))
def _backward(
    launch: Launch,
    x: Tensor,
    weight: Tensor,
    mask: Tensor | None,
    grad_y: Tensor | None,
    grad_log_det: Tensor | None,
    wanted: list[bool],
) -> _Gradients:
    found: _Gradients = empty_gradients(wanted, x, weight)
    inputs = x, weight, mask
    launch(_native.invertible_conv_backward, x.device, inputs, grad_y, grad_log_det, *found)
    return found


def _cost(x: Tensor, weight: Tensor) -> Cost:
    return Cost(1 + _native.invertible_conv_sums_twice(x.shape, weight.shape[0]))


@operation(_plain, _backward, differentiable=("x", "weight"), outputs=("y", "log_det"))
@operator("invertible_conv", _cost)
def _invertible_conv(launch: Launch, x: Tensor, weight: Tensor, mask: Tensor | None) -> Step:
    step = flow.empty_step(x, weight)
    launch(_native.invertible_conv, x.device, (x, weight, mask), *step)
    return step


def _as_trainers_do(x: Tensor, weight: Tensor, mask: Tensor) -> Step:
    members = x.unflatten(1, (2, -1, 2)).transpose(2, 3).flatten(1, 2)
    y = functional.conv2d(members, weight[..., None, None])
    y = y.unflatten(1, (2, 2)).transpose(2, 3).flatten(1, 3)
    return y * mask, widened(weight).logdet() * members.shape[2] * mask.sum((1, 2))


@example(invertible_conv, _as_trainers_do, is_drop_in=True)
def _example(batch: int, length: int, channels: int = 160) -> tuple[Tensor, ...]:
    weight = (torch.eye(4) + 0.1 * torch.randn(4, 4)).requires_grad_()
    x = variable(batch, -(-channels // 4) * 4, length)
    return x, weight, flow.example_mask(batch, length)
