"""The rational-quadratic spline in plain PyTorch."""

import torch
from torch import Tensor
from torch.nn import functional

from fasttts._layers.flow import Step, joined, summed, without_padding
from fasttts._layers.mask import masked


def _knots(logits: Tensor, least: float, bins: int, bound: float) -> Tensor:
    """All `bins + 1` of them, along the last axis."""
    shares = least + (1 - least * bins) * logits.softmax(-1)
    return bound * (2 * functional.pad(shares.cumsum(-1), (1, 0)) - 1)


def _within(given: Tensor, xs: Tensor, ys: Tensor, slopes: Tensor, inverse: bool) -> Step:
    """The value and the logarithm of the slope, for inputs between the first and last knots."""
    index = (given[..., None] >= (ys if inverse else xs)[..., 1:-1]).sum(-1, keepdim=True)
    x0, y0, d0 = [each.gather(-1, index)[..., 0] for each in (xs, ys, slopes)]
    x1, y1, d1 = [each.gather(-1, index + 1)[..., 0] for each in (xs, ys, slopes)]
    slope = (y1 - y0) / (x1 - x0)
    along = (given - y0) / (y1 - y0) if inverse else (given - x0) / (x1 - x0)
    # Rounding may put an input just outside its bin. That must not take away its gradient.
    along = along + (along.clamp(0, 1) - along).detach()
    if inverse:  # This root takes no difference of near numbers, as in the kernel.
        middle = (1 - along) * d0 - along * d1
        below, above, is_high = 2 * slope * along, 2 * slope * (1 - along), middle < 0
        root = torch.where(is_high, -middle, middle) + (middle * middle + below * above).sqrt()
        along = torch.where(is_high, root, below) / (root + torch.where(is_high, above, below))
    rest = 1 - along
    numerator = along * (slope * along + d0 * rest)
    denominator = numerator + rest * (slope * rest + d1 * along)
    quadratic = (d1 * along + 2 * slope * rest) * along + d0 * rest * rest
    log_slope = quadratic.log() + 2 * (slope / denominator).log()
    if inverse:
        return x0 + along * (x1 - x0), -log_slope
    return y0 + (y1 - y0) * numerator / denominator, log_slope


def plain(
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
    """Picking out the inputs within the bound would make the host wait. So the spline is found
    everywhere, at zero for the others, and `where` chooses."""
    dtype = torch.promote_types(x.dtype, logits.dtype)
    x, logits = without_padding(x.to(dtype), mask), without_padding(logits.to(dtype), mask)
    inside = x.abs() <= bound
    logits = logits.reshape(x.shape[0], x.shape[1], 3 * bins - 1, x.shape[2]).transpose(2, 3)
    xs = _knots(scale * logits[..., :bins], min_width, bins, bound)
    ys = _knots(scale * logits[..., bins : 2 * bins], min_height, bins, bound)
    slopes = min_slope + functional.softplus(logits[..., 2 * bins :])
    slopes = functional.pad(slopes, (1, 1), value=1.0)
    y, log_slope = _within(x.masked_fill(~inside, 0), xs, ys, slopes, inverse)
    y = masked(torch.where(inside, y, x), mask)
    unchanged = None if unchanged is None else masked(unchanged, mask)
    return joined(unchanged, y, flip, dtype), summed(log_slope.masked_fill(~inside, 0), mask)


def as_trainers_do(
    x: Tensor, logits: Tensor, mask: Tensor, unchanged: Tensor, scale: float, inverse: bool
) -> Step:
    """The examples' reference. It has VITS's constants, and masks its logits as VITS does."""
    logits = (logits * mask).unflatten(1, (-1, 29)).mT
    inside = x.abs() <= 5
    xs, ys = [_knots(scale * logits[..., k : k + 10], 1e-3, 10, 5) for k in (0, 10)]
    slopes = functional.pad(1e-3 + functional.softplus(logits[..., 20:]), (1, 1), value=1.0)
    y, log_slope = _within(x * inside, xs, ys, slopes, inverse)
    y = torch.cat([unchanged, torch.where(inside, y, x)], 1)
    return y * mask, (log_slope * inside * mask).sum((1, 2))
