"""A dilated depthwise convolution with a mask on its input, as in VITS's DDSConv."""

import torch
from torch import Tensor
from torch.jit import is_tracing  # type: ignore[attr-defined]
from torch.nn import functional

from fasttts import _native
from fasttts._binding import Cost, Launch, empty_contiguous, operator
from fasttts._checks import ANY_REAL, FixedCheck
from fasttts._examples import example, ragged, variable
from fasttts._layers.mask import MASK, masked, real_mask
from fasttts._operation import operation
from fasttts._plain import widened, within

_check = FixedCheck("depthwise_conv1d", x="BCT", weight="CiK", bias="C?", mask=MASK)


def depthwise_conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilation: int = 1,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """`conv1d(x * mask, weight, bias, padding="same", dilation=dilation, groups=C)`.

    The tensors may have any strides and any mix of dtypes. The result is contiguous.

    Args:
        x: [B,C,T].
        weight: [C,1,K], as in `torch.nn.Conv1d`. K is odd and at most 255.
        bias: [C].
        mask: [B,1,T], real or boolean. It multiplies `x` and not the result, and where it is zero
            `x` may hold NaN. None means that nothing is masked.
        dilation: `(K - 1) * dilation` is at most 4,096.
        dtype: That of the result. By default it is that of `x`, with or without autocast.
    """
    _check.tensors(x, weight, bias, mask)
    mask = real_mask(mask, x)
    _check.count("dilation", dilation)
    _check.choice("dtype", dtype, (None, *ANY_REAL))
    if dilation == 0:
        raise _check.error("dilation is 0, but must be positive")
    # A trace's sizes are tensors, and reading one draws a warning.
    if not is_tracing() and (weight.shape[1] != 1 or weight.shape[2] % 2 == 0):
        complaint = "but must be [C, 1, K] with an odd K"
        raise _check.error(f"weight has shape {list(weight.shape)}, {complaint}")
    if dtype is torch.float64:
        x = x.double()
    return _convolve(x, weight, bias, mask, dilation, dtype or x.dtype)


def _plain(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    mask: Tensor | None,
    dilation: int,
    dtype: torch.dtype,
) -> Tensor:
    # `conv1d` needs one dtype, and may round float32 to TF32 on a GPU.
    taps, length = weight.unbind(2), x.shape[2]
    reach = len(taps) // 2 * dilation
    padded = functional.pad(masked(widened(x), mask), (reach, reach))
    terms = [tap * padded.narrow(2, k * dilation, length) for k, tap in enumerate(taps)]
    total = sum(terms[1:], terms[0])
    return (total if bias is None else total + bias[:, None]).to(dtype)


@operator("depthwise_conv1d_backward", lambda wanted: Cost(1 + any(wanted[1:])))
def _backward(
    launch: Launch,
    x: Tensor,
    weight: Tensor,
    mask: Tensor | None,
    dilation: int,
    bias_dtype: torch.dtype | None,
    gradient: Tensor,
    wanted: list[bool],
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    found = (
        empty_contiguous(x) if wanted[0] else None,
        torch.empty_like(weight) if wanted[1] else None,
        x.new_empty(x.shape[1], dtype=bias_dtype) if wanted[2] else None,
    )
    launch(_native.depthwise_conv1d_backward, x.device, x, weight, mask, dilation, gradient, *found)
    return found


@operation(_plain, _backward, differentiable=("x", "weight", "bias"))
@operator("depthwise_conv1d")
def _convolve(
    launch: Launch,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    mask: Tensor | None,
    dilation: int,
    dtype: torch.dtype,
) -> Tensor:
    out = empty_contiguous(x, dtype)
    launch(_native.depthwise_conv1d, x.device, x, weight, bias, mask, dilation, out)
    return out


@example(
    lambda x, weight, bias, mask: depthwise_conv1d(x, weight, bias, mask, dilation=3),
    lambda x, weight, bias, mask: functional.conv1d(x * mask, weight, bias, 1, 3, 3, len(weight)),
    "depthwise_conv1d",
    is_drop_in=True,
)
def _example(batch: int, length: int, channels: int = 192) -> tuple[Tensor, ...]:
    mask = within(ragged(batch, length, 2), length)[:, None].float()
    return variable(batch, channels, length), variable(channels, 1, 3), variable(channels), mask
