"""Glow's ActNorm, which scales and shifts each channel."""

import torch
from torch import Tensor

from fasttts import _native
from fasttts._binding import Cost, Launch, empty_gradients, operator
from fasttts._checks import FixedCheck
from fasttts._examples import example, variable
from fasttts._layers import flow
from fasttts._layers.flow import Gradients, Step
from fasttts._layers.mask import MASK, masked, real_mask
from fasttts._operation import operation
from fasttts._plain import widened

_check = FixedCheck("act_norm", x="BCT", log_scale="C", bias="C", mask=MASK)


def act_norm(
    x: Tensor, log_scale: Tensor, bias: Tensor, mask: Tensor | None = None, *, inverse: bool = False
) -> tuple[Tensor, Tensor]:
    """Returns `(bias + exp(log_scale) * x) * mask`, and its log-determinant [B] in float32.

    It does not set the parameters from the first batch: that is for the module which owns them.

    Args:
        x: [B,C,T].
        log_scale: [C].
        bias: [C].
        mask: [B,1,T], real or boolean. It also multiplies each frame's term of the log-determinant.
        inverse: Whether to apply the inverse. The log-determinant is then the inverse's.
    """
    _check.tensors(x, log_scale, bias, mask)
    return _act_norm(x, log_scale, bias, real_mask(mask, x), inverse)


def _plain(x: Tensor, log_scale: Tensor, bias: Tensor, mask: Tensor | None, inverse: bool) -> Step:
    dtype = torch.promote_types(x.dtype, log_scale.dtype)
    x, s = flow.without_padding(x, mask), widened(log_scale.to(dtype))[:, None]
    y = (x - bias[:, None]) * (-s).exp() if inverse else bias[:, None] + s.exp() * x
    each_frame = (-s if inverse else s).sum() * x.new_ones(x.shape[0], 1, x.shape[2])
    return masked(y, mask).to(dtype), flow.summed(each_frame.to(s.dtype), mask)


def _backward_cost(x: Tensor, wanted: list[bool]) -> Cost:
    return Cost(1 + (any(wanted[1:]) and _native.act_norm_sums_twice(x.shape, x.stride())[1]))


@operator("act_norm_backward", _backward_cost)
def _backward(
    launch: Launch,
    x: Tensor,
    log_scale: Tensor,
    bias: Tensor,
    mask: Tensor | None,
    inverse: bool,
    grad_y: Tensor | None,
    grad_log_det: Tensor | None,
    wanted: list[bool],
) -> Gradients:
    found: Gradients = empty_gradients(wanted, x, log_scale, bias)
    inputs = x, log_scale, bias, mask, inverse
    launch(_native.act_norm_backward, x.device, inputs, grad_y, grad_log_det, *found)
    return found


@operation(_plain, _backward, differentiable=("x", "log_scale", "bias"), outputs=("y", "log_det"))
@operator("act_norm", lambda x: Cost(1 + _native.act_norm_sums_twice(x.shape, x.stride())[0]))
def _act_norm(
    launch: Launch, x: Tensor, log_scale: Tensor, bias: Tensor, mask: Tensor | None, inverse: bool
) -> Step:
    step = flow.empty_step(x, log_scale)
    launch(_native.act_norm, x.device, (x, log_scale, bias, mask, inverse), *step)
    return step


def _as_trainers_do(x: Tensor, log_scale: Tensor, bias: Tensor, mask: Tensor) -> Step:
    y = (bias[:, None] + log_scale[:, None].exp() * x) * mask
    return y, log_scale.sum() * mask.sum((1, 2))


@example(act_norm, _as_trainers_do, is_drop_in=True)
def _example(batch: int, length: int, channels: int = 160) -> tuple[Tensor, ...]:
    x, mask = variable(batch, channels, length), flow.example_mask(batch, length)
    return x, variable(channels, scale=0.1), variable(channels), mask
