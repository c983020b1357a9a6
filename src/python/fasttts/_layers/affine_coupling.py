"""The affine coupling of Glow-TTS and VITS."""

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

_check = FixedCheck("affine_coupling", x="BCT", parameters="BPT", unchanged="BCT?", mask=MASK)


def affine_coupling(
    x: Tensor,
    parameters: Tensor,
    mask: Tensor | None = None,
    *,
    unchanged: Tensor | None = None,
    mean_only: bool = False,
    sigmoid_scale: bool = False,
    inverse: bool = False,
    flip: bool = False,
) -> tuple[Tensor, Tensor]:
    """Returns `(m + exp(s) * x) * mask`, and its log-determinant [B] in float32.

    Args:
        x: [B,C,T].
        parameters: [B,2C,T], whose halves are `m` and `s`.
        mask: [B,1,T], real or boolean. It also multiplies each frame's term of the log-determinant.
        unchanged: [B,C,T], the other half of the layer's input. The result is then [B,2C,T], and
            has these channels first. As in the trainers, they are not masked.
        mean_only: Whether `parameters` is `m` alone, as in VITS. The log-determinant is then zero.
        sigmoid_scale: Whether the scale is `1e-6 + sigmoid(s + 2)`, which is an option of Glow-TTS.
        inverse: Whether to apply the inverse. The log-determinant is then the inverse's.
        flip: Whether to reverse the order of the result's channels.
    """
    if mean_only and sigmoid_scale:
        raise _check.error("sigmoid_scale needs a scale, but mean_only is set")
    _check.tensors(x, parameters, unchanged, mask)
    flow.check_coupling(_check, x, "parameters", parameters, 1 if mean_only else 2, unchanged)
    mask = real_mask(mask, x)
    return _coupling(x, parameters, mask, unchanged, mean_only, sigmoid_scale, inverse, flip)


def _plain(
    x: Tensor,
    parameters: Tensor,
    mask: Tensor | None,
    unchanged: Tensor | None,
    mean_only: bool,
    sigmoid_scale: bool,
    inverse: bool,
    flip: bool,
) -> Step:
    dtype = torch.promote_types(x.dtype, parameters.dtype)
    x, m = [flow.without_padding(each.to(dtype), mask) for each in (x, parameters)]
    m, s = (m, torch.zeros_like(m)) if mean_only else m.chunk(2, 1)
    if sigmoid_scale:
        s = (1e-6 + (s + 2).sigmoid()).log()
    y = masked((x - m) * (-s).exp() if inverse else m + s.exp() * x, mask)
    return flow.joined(unchanged, y, flip, dtype), flow.summed(-s if inverse else s, mask)


@operator("affine_coupling_backward")
def _backward(
    launch: Launch,
    x: Tensor,
    parameters: Tensor,
    mask: Tensor | None,
    unchanged: Tensor | None,
    mean_only: bool,
    sigmoid_scale: bool,
    inverse: bool,
    flip: bool,
    grad_y: Tensor | None,
    grad_log_det: Tensor | None,
    wanted: list[bool],
) -> Gradients:
    found: Gradients = empty_gradients(wanted, x, parameters, unchanged)
    inputs, options = (x, parameters, mask, unchanged), (mean_only, sigmoid_scale, inverse, flip)
    launch(_native.affine_coupling_backward, x.device, inputs, options, grad_y, grad_log_det, found)
    return found


def _cost(x: Tensor, mean_only: bool) -> Cost:
    return Cost(1 + _native.affine_coupling_sums_twice(x.shape, mean_only))


@operation(
    _plain, _backward, differentiable=("x", "parameters", "unchanged"), outputs=("y", "log_det")
)
@operator("affine_coupling", _cost)
def _coupling(
    launch: Launch,
    x: Tensor,
    parameters: Tensor,
    mask: Tensor | None,
    unchanged: Tensor | None,
    mean_only: bool,
    sigmoid_scale: bool,
    inverse: bool,
    flip: bool,
) -> Step:
    step = flow.empty_step(x, parameters, unchanged)
    inputs, options = (x, parameters, mask, unchanged), (mean_only, sigmoid_scale, inverse, flip)
    launch(_native.affine_coupling, x.device, inputs, options, *step)
    return step


def _as_glow_tts_does(x: Tensor, parameters: Tensor, mask: Tensor, unchanged: Tensor) -> Step:
    m, s = parameters[:, : x.shape[1]], parameters[:, x.shape[1] :]
    return torch.cat([unchanged, (m + s.exp() * x) * mask], 1), (s * mask).sum((1, 2))


@example(
    lambda x, parameters, mask, other: affine_coupling(x, parameters, mask, unchanged=other),
    _as_glow_tts_does,
    "affine_coupling",
    is_drop_in=True,
)
def _example(batch: int, length: int, channels: int = 80) -> tuple[Tensor, ...]:
    x, unchanged = variable(batch, channels, length), variable(batch, channels, length)
    parameters = variable(batch, 2 * channels, length, scale=0.3)
    return x, parameters, flow.example_mask(batch, length), unchanged


def _as_vits_does(x: Tensor, m: Tensor, mask: Tensor, unchanged: Tensor) -> Tensor:
    s = torch.zeros_like(m)
    return torch.cat([unchanged, m * mask + x * s.exp() * mask], 1).flip(1)


def _shift(x: Tensor, m: Tensor, mask: Tensor, unchanged: Tensor) -> Tensor:
    return affine_coupling(x, m, mask, unchanged=unchanged, mean_only=True, flip=True)[0]


@example(_shift, _as_vits_does, "affine_coupling/mean_only", is_drop_in=True)
def _mean_only_example(batch: int, length: int, channels: int = 96) -> tuple[Tensor, ...]:
    x, m, unchanged = [variable(batch, channels, length) for _ in range(3)]
    return x, m, flow.example_mask(batch, length), unchanged
