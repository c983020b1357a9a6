"""The rational-quadratic spline with linear tails, as a coupling layer of a flow."""

import functools
import math

from torch import Tensor

from fasttts import _native
from fasttts._binding import Cost, Launch, empty_gradients, operator
from fasttts._checks import FixedCheck
from fasttts._examples import example, variable
from fasttts._layers.flow import Gradients, Step, check_coupling, empty_step, example_mask
from fasttts._layers.mask import MASK, real_mask
from fasttts._layers.spline_formula import as_trainers_do, plain
from fasttts._operation import operation

_MAX_BINS: int = _native.max_spline_bins

_check = FixedCheck("rational_quadratic_spline", x="BCT", logits="BPT", unchanged="BCT?", mask=MASK)


def rational_quadratic_spline(
    x: Tensor,
    logits: Tensor,
    mask: Tensor | None = None,
    *,
    unchanged: Tensor | None = None,
    bins: int = 10,
    bound: float = 5.0,
    scale: float = 1.0,
    min_width: float = 1e-3,
    min_height: float = 1e-3,
    min_slope: float = 1e-3,
    inverse: bool = False,
    flip: bool = False,
) -> tuple[Tensor, Tensor]:
    """Returns the spline of Durkan et al. (2019) at `x`, and its log-determinant [B] in float32.

    Args:
        x: [B,C,T].
        logits: `[B,C*(3*bins-1),T]`, a convolution's output. For each channel of `x` in turn, it
            has the logits of the widths, of the heights, and of the slopes at the inner knots.
        mask: [B,1,T], real or boolean. It multiplies the whole result, and each frame's term of
            the log-determinant.
        unchanged: [B,C,T], the other half of a coupling layer. The result is then [B,2C,T], and has
            these channels first.
        bins: The number of bins, from 1 to 32.
        bound: Outside [-bound, bound] the spline is the identity.
        scale: It multiplies the logits of the widths and the heights.
        min_width: The smallest width of a bin, as a fraction of the whole interval.
        min_height: The smallest height of a bin, as a fraction of the whole interval.
        min_slope: It is added to the slope at each inner knot.
        inverse: Whether to apply the inverse. The log-determinant is then the inverse's.
        flip: Whether to reverse the order of the result's channels.
    """
    _check.count("bins", bins)
    if not 1 <= bins <= _MAX_BINS:
        raise _check.error(f"bins is {bins}, but must be from 1 to {_MAX_BINS}")
    if not 0 < bound < math.inf:
        raise _check.error(f"bound is {bound}, but must be positive and finite")
    if not -math.inf < scale < math.inf:
        raise _check.error(f"scale is {scale}, but must be finite")
    for name, least, most in (
        ("min_width", min_width, 1 / bins),
        ("min_height", min_height, 1 / bins),
        ("min_slope", min_slope, 1),
    ):
        if not 0 <= least <= most:
            raise _check.error(f"{name} is {least}, but must be from 0 to {most}")
    _check.tensors(x, logits, unchanged, mask)
    check_coupling(_check, x, "logits", logits, 3 * bins - 1, unchanged)
    options = bins, bound, scale, min_width, min_height, min_slope, inverse, flip
    return _spline(x, logits, real_mask(mask, x), unchanged, *options)


@operator("rational_quadratic_spline_backward")
def _backward(
    launch: Launch,
    x: Tensor,
    logits: Tensor,
    mask: Tensor | None,
    unchanged: Tensor | None,
    bins: int,
    bound: float,
    scale: float,
    min_width: float,
    min_height: float,
    min_slope: float,
    inverse: bool,
    flip: bool,
    grad_y: Tensor | None,
    grad_log_det: Tensor | None,
    wanted: list[bool],
) -> Gradients:
    found: Gradients = empty_gradients(wanted, x, logits, unchanged)
    inputs, kernel = (x, logits, mask, unchanged), _native.rational_quadratic_spline_backward
    options = bins, bound, scale, min_width, min_height, min_slope, inverse, flip
    launch(kernel, x.device, inputs, options, grad_y, grad_log_det, found)
    return found


def _cost(x: Tensor, bins: int) -> Cost:
    return Cost(1 + _native.rational_quadratic_spline_sums_twice(x.shape, bins))


@operation(plain, _backward, differentiable=("x", "logits", "unchanged"), outputs=("y", "log_det"))
@operator("rational_quadratic_spline", _cost)
def _spline(
    launch: Launch,
    x: Tensor,
    logits: Tensor,
    mask: Tensor | None,
    unchanged: Tensor | None,
    bins: int,
    bound: float,
    scale: float,
    min_width: float,
    min_height: float,
    min_slope: float,
    inverse: bool,
    flip: bool,
) -> Step:
    inputs, step = (x, logits, mask, unchanged), empty_step(x, logits, unchanged)
    options = bins, bound, scale, min_width, min_height, min_slope, inverse, flip
    launch(_native.rational_quadratic_spline, x.device, inputs, options, *step)
    return step


def _conv_flow(x: Tensor, logits: Tensor, mask: Tensor, other: Tensor, inverse: bool) -> Step:
    return rational_quadratic_spline(x, logits, mask, unchanged=other, scale=0.25, inverse=inverse)


def _example(batch: int, length: int, channels: int = 2) -> tuple[Tensor, ...]:
    """Some inputs lie in the tails."""
    shape = batch, (channels + 1) // 2, length
    logits = variable(batch, 29 * shape[1], length, scale=0.5)
    return variable(*shape, scale=3), logits, example_mask(batch, length), variable(*shape)


for _name, _inverse in (("", False), ("/inverse", True)):
    example(
        functools.partial(_conv_flow, inverse=_inverse),
        functools.partial(as_trainers_do, scale=0.25, inverse=_inverse),
        f"rational_quadratic_spline{_name}",
        is_drop_in=True,
    )(_example)
