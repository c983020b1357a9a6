"""The norm of all gradients, and clipping, with no read by the host."""

import contextlib
import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from fasttts import _native
from fasttts._binding import Cost, Launch, operator
from fasttts._calling import call, is_ordinary
from fasttts._checks import REAL, Check
from fasttts._plain import needs_gradient, needs_plain, widened

Parameters = Tensor | Iterable[Tensor]


def grad_norm(parameters: Parameters) -> Tensor:
    """The 2-norm of the parameters' gradients as one vector: a float32 scalar on their device.

    Parameters with no gradient are skipped. The same gradients give the same bits on every
    rank. It is not finite if any gradient is not. After `backward(create_graph=True)` it can be
    differentiated.
    """
    listed, gradients = with_gradients(parameters)
    if gradients and (needs_plain() or needs_gradient(*gradients)):
        return plain_norm(gradients, 2)
    return clip("grad_norm", listed, gradients)


def clip_grad_norm_(
    parameters: Parameters, max_norm: float, *, loss_scale: Tensor | None = None
) -> Tensor:
    """Scales the gradients so that their 2-norm is at most `max_norm`, as PyTorch's function does.

    It returns the norm before clipping, as a scalar on the device.

    With `loss_scale`, a float32 scalar on the device, the gradients are first divided by it, in the
    same pass. Leave it out after `GradScaler.unscale_`, and with `GradScaler.step`.
    """
    return clip(
        "clip_grad_norm_", *with_gradients(parameters), loss_scale, max_norm=float(max_norm)
    )


def clip_grad_value_(
    parameters: Parameters, clip_value: float, *, loss_scale: Tensor | None = None
) -> Tensor:
    """Clamps the gradients to between `-clip_value` and `clip_value`, as PyTorch's function does.

    It also returns the 2-norm before clipping, as a scalar on the device. `loss_scale` is as in
    `clip_grad_norm_`.
    """
    return clip(
        "clip_grad_value_", *with_gradients(parameters), loss_scale, max_value=float(clip_value)
    )


def with_gradients(parameters: Parameters) -> tuple[list[Tensor], list[Tensor]]:
    """Returns the parameters as a list, and their gradients with no duplicates.

    A parameter that is listed twice must not be clipped twice, by two threads at once.
    """
    listed = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    if not is_dynamo_compiling():
        return listed, _native.gradients_of(listed)
    unique = {id(parameter): parameter for parameter in listed}.values()
    return listed, [gradient for parameter in unique if (gradient := parameter.grad) is not None]


def plain_norm(gradients: list[Tensor], order: float) -> Tensor:
    norms = [torch.linalg.vector_norm(widened(gradient), order) for gradient in gradients]
    norm: Tensor = torch.linalg.vector_norm(torch.stack(norms), order)
    return norm


def clip(
    operation: str,
    listed: list[Tensor],
    gradients: list[Tensor],
    loss_scale: Tensor | None = None,
    max_norm: float | None = None,
    max_value: float | None = None,
) -> Tensor:
    check = Check(operation)
    if not listed:
        raise check.error("there are no parameters. Was a generator of them used already?")
    if not gradients:
        return torch.zeros((), dtype=torch.float32, device=listed[0].device)

    if loss_scale is not None:
        check.tensor("loss_scale", loss_scale, "", (torch.float32,))
        loss_scale = loss_scale[None]
    arguments = gradients, loss_scale, max_norm, max_value
    # Asking each gradient whether it is ordinary would double the time. The kernel refuses one that
    # it cannot read before it writes to any, and a lazy negation changes neither norm nor clipping.
    is_unwatched = not is_dynamo_compiling() and is_ordinary(loss_scale)
    if is_unwatched and {*map(type, gradients)} == {Tensor}:
        with contextlib.suppress(TypeError, ValueError):
            return _clip(call, *arguments)[0]
    _check_gradients(check, gradients)
    with torch.no_grad():
        return _clip_operator(*arguments)[0]


def _check_gradients(check: Check, gradients: list[Tensor]) -> None:
    device = gradients[0].device
    for gradient in gradients:
        if gradient.dtype not in REAL or gradient.is_sparse:
            kind = f"{gradient.dtype} and {gradient.layout}"
            raise check.error(
                f"a gradient is {kind}, but must be dense, of 16 or 32 bits", TypeError
            )
        if gradient.device != device:
            raise check.error(f"gradients are on both {device} and {gradient.device}")


def _cost(
    gradients: list[Tensor],
    loss_scale: Tensor | None,
    max_norm: float | None,
    max_value: float | None,
) -> Cost:
    passes = 2 if any(option is not None for option in (loss_scale, max_norm, max_value)) else 1
    count = sum(gradient.numel() > 0 for gradient in gradients)
    return Cost(1 + passes * math.ceil(count / _native.tensors_per_launch))


def _clip(
    launch: Launch,
    gradients: list[Tensor],
    loss_scale: Tensor | None,
    max_norm: float | None,
    max_value: float | None,
) -> Tensor:
    norm = gradients[0].new_empty(1, dtype=torch.float32)
    options = loss_scale, max_norm, max_value
    launch(_native.clip_gradients, norm.device, gradients, *options, norm)
    return norm


_clip_operator = operator("clip_gradients", _cost, mutates=("gradients",))(_clip)
