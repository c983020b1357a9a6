"""The KL term of VITS."""

import torch
from torch import Tensor

from fasttts import _native
from fasttts._binding import Cost, Launch, empty_along, empty_gradients, operator
from fasttts._checks import FixedCheck
from fasttts._examples import example, ragged, variable
from fasttts._layers.mask import MASK, masked, real_mask
from fasttts._operation import operation
from fasttts._plain import widened, within

_Gradients = tuple[Tensor | None, Tensor | None, Tensor | None, Tensor | None]

_check = FixedCheck("kl_loss", z_p="BCT", logs_q="BCT", m_p="BCT", logs_p="BCT", mask=MASK)


def kl_loss(
    z_p: Tensor, logs_q: Tensor, m_p: Tensor, logs_p: Tensor, mask: Tensor | None = None
) -> Tensor:
    """Returns `(kl * mask).sum() / mask.sum()` in float32, as the function in VITS does, where `kl`
    is `logs_p - logs_q - 0.5 + 0.5 * (z_p - m_p) ** 2 * exp(-2 * logs_p)`.

    The tensors may have any strides and any mix of dtypes. All but `logs_q` are kept for the
    backward pass.

    Args:
        z_p: [B,C,T], the posterior's sample after the flow.
        logs_q: [B,C,T], the log of the posterior's standard deviation.
        m_p: [B,C,T], the prior's mean.
        logs_p: [B,C,T], the log of the prior's standard deviation.
        mask: [B,1,T], real or boolean. Where it is zero, even NaN adds nothing and has a gradient
            of zero. None means that every frame counts.
    """
    _check.tensors(z_p, logs_q, m_p, logs_p, mask)
    return _kl(z_p, logs_q, m_p, logs_p, real_mask(mask, z_p))


def _term(z_p: Tensor, logs_q: Tensor, m_p: Tensor, logs_p: Tensor) -> Tensor:
    return logs_p - logs_q - 0.5 + 0.5 * (z_p - m_p) ** 2 * torch.exp(-2 * logs_p)


def _frames(mask: Tensor | None, like: Tensor) -> Tensor:
    return (torch.ones_like(like[:, :1]) if mask is None else widened(mask)).sum()


def _without_padding(mask: Tensor | None, *tensors: Tensor) -> list[Tensor]:
    """Widens the four arguments, and clears them where the mask hides a term that is not finite,
    since its gradient would not be either."""
    wide = [widened(each) for each in tensors]
    if mask is None:
        return wide
    is_hidden = (mask == 0) & ~_term(*wide).isfinite()
    return [each.masked_fill(is_hidden, 0) for each in wide]


def _plain(z_p: Tensor, logs_q: Tensor, m_p: Tensor, logs_p: Tensor, mask: Tensor | None) -> Tensor:
    kl = _term(*_without_padding(mask, z_p, logs_q, m_p, logs_p))
    return (kl if mask is None else kl * mask).sum() / _frames(mask, kl)


def _plain_backward(
    z_p: Tensor, m_p: Tensor, logs_p: Tensor, mask: Tensor | None, gradient: Tensor
) -> _Gradients:
    """The derivative of `_plain` would keep `logs_q` in memory, and does not need it."""
    z_p, _, m_p, logs_p = _without_padding(mask, z_p, torch.zeros_like(z_p), m_p, logs_p)
    scale = masked(gradient / _frames(mask, z_p), mask).expand_as(z_p)
    slope = (z_p - m_p) * torch.exp(-2 * logs_p)
    return scale * slope, -scale, -scale * slope, scale * (1 - (z_p - m_p) * slope)


@operator("kl_loss_backward")
def _backward(
    launch: Launch,
    z_p: Tensor,
    m_p: Tensor,
    logs_p: Tensor,
    mask: Tensor | None,
    frames: Tensor,
    gradient: Tensor,
    logs_q_dtype: torch.dtype,
    wanted: list[bool],
) -> _Gradients:
    grad_z_p, _, grad_m_p, grad_logs_p = empty_gradients(wanted, z_p, None, m_p, logs_p)
    grad_logs_q = empty_along(z_p, z_p.shape[2], dtype=logs_q_dtype) if wanted[1] else None
    found = grad_z_p, grad_logs_q, grad_m_p, grad_logs_p
    arguments = z_p, m_p, logs_p, mask, frames, gradient
    launch(_native.kl_loss_backward, z_p.device, *arguments, *found)
    return found


@operation(
    _plain,
    _backward,
    differentiable=("z_p", "logs_q", "m_p", "logs_p"),
    outputs=("loss", "_frames"),
    plain_backward=_plain_backward,
)
@operator("kl_loss", lambda: Cost(2))
def _kl(
    launch: Launch, z_p: Tensor, logs_q: Tensor, m_p: Tensor, logs_p: Tensor, mask: Tensor | None
) -> tuple[Tensor, Tensor]:
    loss, frames = z_p.new_empty((), dtype=torch.float32), z_p.new_empty(1, dtype=torch.float32)
    launch(_native.kl_loss, z_p.device, z_p, logs_q, m_p, logs_p, mask, loss, frames)
    return loss, frames


def _as_trainers_do(
    z_p: Tensor, logs_q: Tensor, m_p: Tensor, logs_p: Tensor, mask: Tensor
) -> Tensor:
    return (_term(z_p, logs_q, m_p, logs_p) * mask).sum() / mask.sum()


@example(kl_loss, _as_trainers_do, is_drop_in=True, magnitude=0.01)
def _example(batch: int, length: int, channels: int = 192) -> tuple[Tensor, ...]:
    """In VITS the prior comes from a matrix product, and so has its channels contiguous."""
    posterior = variable(batch, channels, length), variable(batch, channels, length, scale=0.3)
    prior = [variable(batch, length, channels, scale=scale).mT.detach() for scale in (1.0, 0.3)]
    mask = within(ragged(batch, length, 2), length)[:, None].float()
    return *posterior, *[each.requires_grad_() for each in prior], mask
