"""The end of a WaveNet layer, which updates the residual and skip paths."""

from typing import overload

import torch
from torch import Tensor
from torch.jit import is_tracing  # type: ignore[attr-defined]

from fasttts import _native
from fasttts._binding import Cost, Launch, empty_along, operator, promoted
from fasttts._checks import FixedCheck
from fasttts._examples import example, ragged, variable
from fasttts._layers.mask import MASK, masked, real_mask
from fasttts._operation import operation
from fasttts._plain import widened, within

_Gradients = tuple[Tensor | None, Tensor | None, Tensor | None, Tensor | None]

_check = FixedCheck("wavenet_residual", update="BCT", x="BRT?", skip="BST?", bias="C?", mask=MASK)


@overload
def wavenet_residual(
    update: Tensor,
    x: Tensor,
    skip: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
) -> tuple[Tensor, Tensor]: ...
@overload
def wavenet_residual(
    update: Tensor,
    x: None,
    skip: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
) -> Tensor: ...
def wavenet_residual(
    update: Tensor,
    x: Tensor | None,
    skip: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
) -> tuple[Tensor, Tensor] | Tensor:
    """Returns `(x + r) * mask` and `skip + s`, where `r` and `s` are the parts of `update + bias`.

    The last layer has no residual path. There `x` is None, and the one result is
    `(skip + s) * mask`. Only the mask is kept for the backward pass.

    The tensors may have any strides and any mix of dtypes. Each result has the dtype of `update`
    added to its path, and a `skip` of None counts as zeros like `x`.

    Args:
        update: [B,R+S,T], a convolution's output. Its first R channels are `r`.
        x: [B,R,T], or None in the last layer.
        skip: [B,S,T], or None in the first layer.
        bias: [R+S]. Pass the convolution's bias here, and run the convolution without it.
        mask: [B,1,T], real or boolean. Where it is zero, the result that it multiplies is zero
            even if the inputs hold NaN. None means that nothing is masked.
    """
    _check.tensors(update, x, skip, bias, mask)
    if not is_tracing():  # A trace's sizes are tensors, and reading one draws a warning.
        channels, taken = update.shape[1], 0 if x is None else x.shape[1]
        if x is not None and taken == 0:
            raise _check.error("x has no channels: pass None in the last layer")
        if channels <= taken:
            complaint = f"but must have more than the {taken} of x"
            raise _check.error(f"update has {channels} channels, {complaint}")
        if skip is not None and skip.shape[1] != channels - taken:
            complaint = f"but update has {channels - taken} for it"
            raise _check.error(f"skip has {skip.shape[1]} channels, {complaint}")
    paths = _residual(update, x, skip, bias, real_mask(mask, update))
    return paths[0] if x is None else (paths[0], paths[1])


def _plain(
    update: Tensor, x: Tensor | None, skip: Tensor | None, bias: Tensor | None, mask: Tensor | None
) -> list[Tensor]:
    total = widened(update) if bias is None else widened(update) + bias[:, None]
    s = total if x is None else total[:, x.shape[1] :]
    new_skip = s.clone() if skip is None else skip + s
    if x is None:
        return [masked(new_skip, mask).to(promoted(update, skip))]
    new_x = masked(x + total[:, : x.shape[1]], mask)
    return [
        new_x.to(promoted(update, x)),
        new_skip.to(promoted(update, x if skip is None else skip)),
    ]


def _plain_backward(gradient: list[Tensor], mask: Tensor | None) -> _Gradients:
    """The derivative of `_plain` would keep every argument in memory, and needs none of them."""
    paths = [masked(widened(gradient[0]), mask), *[widened(each) for each in gradient[1:]]]
    grad_update = torch.cat(paths, 1)
    return grad_update, paths[0], paths[-1], grad_update.sum((0, 2))


def _backward_cost(gradient: list[Tensor], bias_dtype: torch.dtype | None) -> Cost:
    twice = any(_native.wavenet_residual_sums_twice(each.shape, each.stride()) for each in gradient)
    return Cost(1 + (twice and bias_dtype is not None))


@operator("wavenet_residual_backward", _backward_cost)
def _backward_kernel(
    launch: Launch,
    gradient: list[Tensor],
    mask: Tensor | None,
    update_dtype: torch.dtype | None,
    x_dtype: torch.dtype | None,
    skip_dtype: torch.dtype | None,
    bias_dtype: torch.dtype | None,
) -> _Gradients:
    """It finds the gradients whose dtypes are given."""
    first, last = gradient[0], gradient[-1]
    channels, length = sum([each.shape[1] for each in gradient]), first.shape[2]
    found = (
        None if update_dtype is None else empty_along(first, length, channels, update_dtype),
        None if x_dtype is None else empty_along(first, length, dtype=x_dtype),
        None if skip_dtype is None else empty_along(last, length, dtype=skip_dtype),
        None if bias_dtype is None else first.new_empty(channels, dtype=bias_dtype),
    )
    launch(_native.wavenet_residual_backward, first.device, gradient, mask, *found)
    return found


def _backward(
    gradient: list[Tensor],
    mask: Tensor | None,
    update_dtype: torch.dtype,
    x_dtype: torch.dtype | None,
    skip_dtype: torch.dtype | None,
    bias_dtype: torch.dtype | None,
    wanted: list[bool],
) -> _Gradients:
    """A path that is neither masked nor converted hands its gradient on without a copy."""
    keeps_x = mask is None and x_dtype == gradient[0].dtype
    keeps_skip = (mask is None or x_dtype is not None) and skip_dtype == gradient[-1].dtype
    grad_update, grad_x, grad_skip, grad_bias = _backward_kernel(
        gradient,
        mask,
        update_dtype if wanted[0] else None,
        x_dtype if wanted[1] and not keeps_x else None,
        skip_dtype if wanted[2] and not keeps_skip else None,
        bias_dtype if wanted[3] else None,
    )
    grad_x = gradient[0] if keeps_x else grad_x
    return grad_update, grad_x, gradient[-1] if keeps_skip else grad_skip, grad_bias


@operation(
    _plain,
    _backward,
    differentiable=("update", "x", "skip", "bias"),
    plain_backward=_plain_backward,
)
@operator("wavenet_residual")
def _residual(
    launch: Launch,
    update: Tensor,
    x: Tensor | None,
    skip: Tensor | None,
    bias: Tensor | None,
    mask: Tensor | None,
) -> list[Tensor]:
    _, channels, length = update.shape
    paths = []
    if x is not None:
        paths.append(empty_along(update, length, x.shape[1], promoted(update, x)))
        channels = channels - x.shape[1]
    paths.append(
        empty_along(update, length, channels, promoted(update, x if skip is None else skip))
    )
    launch(_native.wavenet_residual, update.device, update, x, skip, bias, mask, paths)
    return paths


def _as_trainers_do(
    update: Tensor, x: Tensor, skip: Tensor, bias: Tensor, mask: Tensor
) -> tuple[Tensor, Tensor]:
    r, s = (update + bias[:, None]).chunk(2, 1)
    return (x + r) * mask, skip + s


@example(wavenet_residual, _as_trainers_do, is_drop_in=True)
def _example(batch: int, length: int, channels: int = 192) -> tuple[Tensor, ...]:
    x, skip = variable(batch, channels, length), variable(batch, channels, length)
    mask = within(ragged(batch, length, 2), length)[:, None].float()
    return variable(batch, 2 * channels, length), x, skip, variable(2 * channels), mask


@example(
    lambda update, skip, mask: wavenet_residual(update, None, skip, mask=mask),
    lambda update, skip, mask: (skip + update) * mask,
    "wavenet_residual/last",
    is_drop_in=True,
)
def _last_example(batch: int, length: int, channels: int = 192) -> tuple[Tensor, ...]:
    _, update, skip, _, mask = _example(batch, length, channels)
    return update, skip, mask
