"""WaveNet's gated activation."""

import torch
from torch import Tensor
from torch.jit import is_tracing  # type: ignore[attr-defined]

from fasttts import _native
from fasttts._binding import Cost, Launch, empty_along, empty_gradients, operator, promoted
from fasttts._checks import FixedCheck
from fasttts._examples import example, ragged, variable
from fasttts._layers.dropout import dropped, seed_for
from fasttts._layers.mask import MASK, real_mask
from fasttts._operation import operation
from fasttts._plain import widened, within

_check = FixedCheck("wavenet_gate", x="BCT", conditioning="bCt?", mask=MASK)


def wavenet_gate(
    x: Tensor,
    conditioning: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dropout: float = 0.0,
    input_dropout: float = 0.0,
) -> Tensor:
    """`tanh(a + g_a) * sigmoid(b + g_b)`, which is [B,C,T], in one pass each way.

    The tensors may have any strides and any mix of dtypes. The result has the dtype of
    `x + conditioning`.

    Args:
        x: [B,2C,T]. Its first C channels are `a`, and the others are `b`.
        conditioning: [B,2C,T], [B,2C,1] or [1,2C,1], with the halves `g_a` and `g_b`.
        mask: [B,1,T], real or boolean. It multiplies the result, and where it is zero the result
            and the gradients are zero even if `x` holds NaN. None means that nothing is masked.
        dropout: The probability that an element of the result is dropped, as in VITS. Pass 0 when
            not training. What is dropped follows `torch.manual_seed`.
        input_dropout: The same for `x`, before `conditioning` is added, as in Glow-TTS.
    """
    _check.tensors(x, conditioning, mask)
    if not is_tracing():  # A trace's sizes are tensors, and reading one draws a warning.
        batch, channels, length = x.shape
        if channels % 2 != 0:
            raise _check.error(f"x has {channels} channels, but must have an even number")
        items, _, frames = (1, 1, 1) if conditioning is None else conditioning.shape
        if not ((frames == 1 and items == 1) or (items == batch and frames in (1, length))):
            complaint = "but must be [B, 2C, T], [B, 2C, 1] or [1, 2C, 1], and x is"
            shapes = [items, channels, frames], list(x.shape)
            raise _check.error(f"conditioning has shape {shapes[0]}, {complaint} {shapes[1]}")
    seed = seed_for(_check, x, dropout=dropout, input_dropout=input_dropout)
    return _gate(x, conditioning, real_mask(mask, x), seed, float(dropout), float(input_dropout))


def _plain(
    x: Tensor,
    conditioning: Tensor | None,
    mask: Tensor | None = None,
    seed: Tensor | None = None,
    dropout: float = 0.0,
    input_dropout: float = 0.0,
) -> Tensor:
    total = widened(x)
    if input_dropout > 0:
        a, b = total.chunk(2, 1)
        total = torch.cat(
            [dropped(a, input_dropout, seed, 1), dropped(b, input_dropout, seed, 2)], 1
        )
    total = total if conditioning is None else total + conditioning
    a, b = (total if mask is None else total.masked_fill(mask == 0, 0)).chunk(2, 1)
    gated = dropped(a.tanh() * b.sigmoid(), dropout, seed)
    return (gated if mask is None else gated * mask).to(promoted(x, conditioning))


def _backward_cost(x: Tensor, conditioning: Tensor | None, wanted: list[bool]) -> Cost:
    if conditioning is None or not wanted[1]:
        return Cost()
    return Cost(_native.wavenet_gate_backward_launches(x.shape, x.stride(), conditioning.shape))


@operator("wavenet_gate_backward", _backward_cost)
def _backward(
    launch: Launch,
    x: Tensor,
    conditioning: Tensor | None,
    mask: Tensor | None,
    seed: Tensor | None,
    dropout: float,
    input_dropout: float,
    gradient: Tensor,
    wanted: list[bool],
) -> tuple[Tensor | None, Tensor | None]:
    found: tuple[Tensor | None, Tensor | None] = empty_gradients(wanted, x, conditioning)
    inputs = x, conditioning, mask, seed, dropout, input_dropout
    launch(_native.wavenet_gate_backward, x.device, *inputs, gradient, *found)
    return found


@operation(_plain, _backward, differentiable=("x", "conditioning"))
@operator("wavenet_gate")
def _gate(
    launch: Launch,
    x: Tensor,
    conditioning: Tensor | None,
    mask: Tensor | None,
    seed: Tensor | None,
    dropout: float,
    input_dropout: float,
) -> Tensor:
    _, channels, length = x.shape
    out = empty_along(x, length, channels // 2, promoted(x, conditioning))
    launch(_native.wavenet_gate, x.device, x, conditioning, mask, seed, dropout, input_dropout, out)
    return out


@example(wavenet_gate, _plain, is_drop_in=True)
def _example(batch: int, length: int, channels: int = 192) -> tuple[Tensor, ...]:
    return variable(batch, 2 * channels, length), variable(batch, 2 * channels, 1)


@example(wavenet_gate, _plain, "wavenet_gate/masked", is_drop_in=True)
def _masked_example(batch: int, length: int, channels: int = 192) -> tuple[Tensor, ...]:
    mask = within(ragged(batch, length, 2), length)[:, None].float()
    return variable(batch, 2 * channels, length), variable(batch, 2 * channels, length), mask
