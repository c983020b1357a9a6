"""The rational-quadratic spline of Durkan et al. (2019), as VITS's duration predictor uses it."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def with_linear_tails(
    inputs: Tensor,
    unnormalized_widths: Tensor,
    unnormalized_heights: Tensor,
    unnormalized_derivatives: Tensor,
    inverse: bool = False,
    tails: str = "linear",
    tail_bound: float = 1.0,
    min_bin_width: float = 1e-3,
    min_bin_height: float = 1e-3,
    min_derivative: float = 1e-3,
) -> Any:
    """Returns the outputs and the logarithm of their slope. Beyond the bound it is the identity.

    Picking out the inputs within the bound would make the host wait to learn how many there are.
    So the spline is found everywhere, at zero for the others, and `where` chooses.
    """
    bins = unnormalized_widths.shape[-1]
    if tails != "linear" or max(min_bin_width, min_bin_height) * bins > 1:
        return NotImplemented

    def knots(logits: Tensor, least: float) -> Tensor:
        shares = least + (1 - least * bins) * logits.float().softmax(-1)
        inner = tail_bound * (2 * shares[..., :-1].cumsum(-1) - 1)
        return functional.pad(
            functional.pad(inner, (1, 0), value=-tail_bound), (0, 1), value=tail_bound
        )

    xs, ys = knots(unnormalized_widths, min_bin_width), knots(unnormalized_heights, min_bin_height)
    inner_slopes = min_derivative + functional.softplus(unnormalized_derivatives.float())
    table = torch.stack([xs, ys, functional.pad(inner_slopes, (1, 1), value=1.0)])

    inside = inputs.abs() <= tail_bound
    given = torch.where(inside, inputs.float(), 0)
    index = (given[..., None] >= (ys if inverse else xs)[..., 1:-1]).sum(-1, keepdim=True)
    index = index.expand(3, *index.shape)
    x0, y0, d0 = table.gather(-1, index).squeeze(-1)
    x1, y1, d1 = table.gather(-1, index + 1).squeeze(-1)
    width, height = x1 - x0, y1 - y0
    slope = height / width
    bend = d0 + d1 - 2 * slope

    if inverse:
        rise = given - y0
        a, b, c = height * (slope - d0) + rise * bend, height * d0 - rise * bend, slope * rise
        along = 2 * c / (b + (b * b + 4 * a * c).clamp_min(0).sqrt())
    else:
        along = (given - x0) / width
    rest = 1 - along
    denominator = slope + bend * along * rest
    numerator = (d1 * along + 2 * slope * rest) * along + d0 * rest * rest
    log_slope = (numerator * (slope / denominator).square()).log()
    if inverse:
        outputs, log_slope = x0 + along * width, -log_slope
    else:
        outputs = y0 + height * along * (slope * along + d0 * rest) / denominator
    return (
        torch.where(inside, outputs.to(inputs.dtype), inputs),
        torch.where(inside, log_slope.to(inputs.dtype), 0),
    )
