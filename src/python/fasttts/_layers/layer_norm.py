"""LayerNorm over the channels of [B,C,T], with what surrounds it in VITS and Glow-TTS."""

from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

from fasttts import _native
from fasttts._binding import Cost, Launch, empty_contiguous, operator, promoted
from fasttts._checks import ANY_REAL, FixedCheck
from fasttts._examples import example, ragged, variable
from fasttts._layers.dropout import dropped, seed_for
from fasttts._layers.mask import MASK, masked, real_mask
from fasttts._operation import operation
from fasttts._plain import gradients_by, widened, within, without_autocast

_ACTIVATIONS = None, "relu", "gelu"  # In the order of the C++ enum
_Optional = Tensor | None
_Gradients = tuple[_Optional, _Optional, _Optional, _Optional, _Optional, _Optional]

_check = FixedCheck(
    "channel_layer_norm",
    x="BCT",
    weight="C?",
    bias="C?",
    input_bias="C?",
    residual="BCT?",
    skip="BCT?",
    mask=MASK,
)


def channel_layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    eps: float = 1e-5,
    input_bias: Tensor | None = None,
    input_relu: bool = False,
    input_dropout: float = 0.0,
    residual: Tensor | None = None,
    activation: Literal["relu", "gelu"] | None = None,
    dropout: float = 0.0,
    skip: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """LayerNorm over the channels of [B,C,T], with these optional steps, in one pass each way:

        h = input_dropout(input_relu(x + input_bias)) + residual
        y = layer_norm(h) * weight + bias
        result = (dropout(activation(y)) + skip) * mask

    The tensors may have any strides and any mix of dtypes. The statistics are float32, and the
    result is contiguous. Of the tensors of shape [B,C,T], only `x` and `residual` are kept.

    Args:
        x: [B,C,T], with at most 2,048 channels.
        weight: [C]. The trainers call it `gamma`.
        bias: [C]. The trainers call it `beta`.
        mask: [B,1,T], real or boolean. Where it is zero, the result and the gradients are zero
            even if the inputs hold NaN. None means that nothing is masked.
        eps: It is added to the variance, and must be above 0 and at most 1.
        input_bias: [C]. Pass the bias of the convolution before, and run that without it.
        input_relu: Whether to apply ReLU before normalizing, as `DurationPredictor` does. It cannot
            be combined with `residual`.
        input_dropout: The probability of dropout before normalizing. Pass 0 when not training.
        residual: [B,C,T]. It is added before normalizing, as in `Encoder`.
        activation: "relu", "gelu" or None. The GELU is the exact one.
        dropout: The probability of dropout after the activation. Pass 0 when not training.
        skip: [B,C,T]. It is added after the dropout, as in `DDSConv`.
        dtype: That of the result. By default it is that of `x + residual + skip`, with or without
            autocast.
    """
    _check.tensors(x, weight, bias, input_bias, residual, skip, mask)
    mask = real_mask(mask, x)
    _check.choice("activation", activation, _ACTIVATIONS)
    _check.choice("dtype", dtype, (None, *ANY_REAL))
    if not 0 < eps <= 1:
        raise _check.error(f"eps is {eps}, but must be above 0 and at most 1")
    if input_relu and residual is not None:
        raise _check.error("input_relu cannot be combined with a residual")
    seed = seed_for(_check, x, dropout=dropout, input_dropout=input_dropout)
    if dtype is torch.float64:
        x = x.double()
    elif dtype is None:
        dtype = torch.promote_types(promoted(x, residual), promoted(x, skip))
    before = float(eps), bool(input_relu), float(input_dropout)
    after = _ACTIVATIONS.index(activation), float(dropout), dtype
    return _normalize(x, input_bias, residual, weight, bias, skip, mask, seed, *before, *after)


def _plain(
    x: Tensor,
    input_bias: Tensor | None,
    residual: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    skip: Tensor | None,
    mask: Tensor | None,
    seed: Tensor | None,
    eps: float,
    input_relu: bool,
    input_dropout: float,
    activation: int,
    dropout: float,
    dtype: torch.dtype,
) -> Tensor:
    h = widened(x) if input_bias is None else widened(x) + input_bias[:, None]
    h = dropped(h.relu() if input_relu else h, input_dropout, seed, 1)
    h = h if residual is None else h + residual
    if mask is not None:
        h = h.masked_fill((mask == 0) & ~h.isfinite(), 0)
    centered = h - h.mean(1, keepdim=True)
    y = centered * ((centered * centered).mean(1, keepdim=True) + eps).rsqrt()
    y = y if weight is None else y * weight[:, None]
    y = y if bias is None else y + bias[:, None]
    if activation != 0:
        y = y.relu() if _ACTIVATIONS[activation] == "relu" else functional.gelu(y)
    y = dropped(y, dropout, seed)
    return masked(y if skip is None else y + skip, mask).to(dtype)


def _plain_backward(
    x: Tensor,
    input_bias: Tensor | None,
    residual: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    mask: Tensor | None,
    seed: Tensor | None,
    eps: float,
    input_relu: bool,
    input_dropout: float,
    activation: int,
    dropout: float,
    gradient: Tensor,
    wanted: list[bool],
) -> list[Tensor | None]:
    """The derivative of `_plain` would keep `skip` in memory, and does not need it."""
    tensors = x, input_bias, residual, weight, bias, None, mask, seed
    options = eps, input_relu, input_dropout, activation, dropout, gradient.dtype
    found = gradients_by(without_autocast(_plain), (*tensors, *options), wanted[:5], [gradient])
    return [*found[:5], masked(gradient, mask)]


@operator("channel_layer_norm_backward", lambda wanted: Cost(1 + (wanted[1] or any(wanted[3:5]))))
def _backward_kernel(
    launch: Launch,
    x: Tensor,
    input_bias: Tensor | None,
    residual: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    mask: Tensor | None,
    seed: Tensor | None,
    eps: float,
    input_relu: bool,
    input_dropout: float,
    activation: int,
    dropout: float,
    gradient: Tensor,
    skip_dtype: torch.dtype | None,
    wanted: list[bool],
) -> _Gradients:
    found: Any = [
        empty_contiguous(like) if like is not None and wanted[index] else None
        for index, like in enumerate((x, input_bias, residual, weight, bias))
    ]
    found.append(empty_contiguous(x, skip_dtype) if wanted[5] else None)
    tensors = x, input_bias, residual, weight, bias, None, mask
    options = seed, eps, input_relu, input_dropout, activation, dropout
    launch(_native.channel_layer_norm_backward, x.device, tensors, *options, gradient, found)
    return tuple(found)


def _backward(
    x: Tensor,
    input_bias: Tensor | None,
    residual: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    mask: Tensor | None,
    seed: Tensor | None,
    eps: float,
    input_relu: bool,
    input_dropout: float,
    activation: int,
    dropout: float,
    gradient: Tensor,
    skip_dtype: torch.dtype | None,
    wanted: list[bool],
) -> list[Tensor | None]:
    """A skip that is neither masked nor converted takes the gradient with no copy."""
    keeps_skip = mask is None and skip_dtype == gradient.dtype
    tensors = x, input_bias, residual, weight, bias, mask, seed
    options = eps, input_relu, input_dropout, activation, dropout
    needed = [*wanted[:5], wanted[5] and not keeps_skip]
    found = _backward_kernel(*tensors, *options, gradient, skip_dtype, needed)
    return [*found[:5], gradient if keeps_skip else found[5]]


@operation(
    _plain,
    _backward,
    differentiable=("x", "input_bias", "residual", "weight", "bias", "skip"),
    plain_backward=_plain_backward,
)
@operator("channel_layer_norm")
def _normalize(
    launch: Launch,
    x: Tensor,
    input_bias: Tensor | None,
    residual: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    skip: Tensor | None,
    mask: Tensor | None,
    seed: Tensor | None,
    eps: float,
    input_relu: bool,
    input_dropout: float,
    activation: int,
    dropout: float,
    dtype: torch.dtype,
) -> Tensor:
    out = empty_contiguous(x, dtype)
    tensors = x, input_bias, residual, weight, bias, skip, mask
    options = seed, eps, input_relu, input_dropout, activation, dropout
    launch(_native.channel_layer_norm, x.device, tensors, *options, out)
    return out


def _as_vits_does(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x.mT, weight.shape, weight, bias).mT


@example(
    lambda x, weight, bias, skip, mask: channel_layer_norm(
        x, weight, bias, mask, activation="gelu", skip=skip
    ),
    lambda x, weight, bias, skip, mask: (
        (skip + functional.gelu(_as_vits_does(x, weight, bias))) * mask
    ),
    "channel_layer_norm",
    is_drop_in=True,
)
def _example(batch: int, length: int, channels: int = 192) -> tuple[Tensor, ...]:
    x, skip = variable(batch, channels, length), variable(batch, channels, length)
    mask = within(ragged(batch, length, 2), length)[:, None].float()
    return x, variable(channels), variable(channels), skip, mask


@example(
    lambda x, weight, bias, residual, input_bias: channel_layer_norm(
        x, weight, bias, input_bias=input_bias, residual=residual
    ),
    lambda x, weight, bias, residual, input_bias: _as_vits_does(
        residual + (x + input_bias[:, None]), weight, bias
    ),
    "channel_layer_norm/residual",
    is_drop_in=True,
)
def _residual_example(batch: int, length: int, channels: int = 192) -> tuple[Tensor, ...]:
    return *_example(batch, length, channels)[:4], variable(channels)
