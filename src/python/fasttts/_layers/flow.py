"""What the steps of a normalizing flow share. Each returns y and its log-determinant [B]."""

import torch
from torch import Tensor
from torch.jit import is_tracing  # type: ignore[attr-defined]

from fasttts._binding import empty_along, promoted
from fasttts._examples import ragged
from fasttts._layers.mask import masked
from fasttts._plain import widened, within
from fasttts._value_check import ValueCheck

Step = tuple[Tensor, Tensor]
Gradients = tuple[Tensor | None, Tensor | None, Tensor | None]


def check_coupling(
    check: ValueCheck, x: Tensor, name: str, parameters: Tensor, each: int, unchanged: Tensor | None
) -> None:
    """`parameters` must have `each` channels for each channel of `x`."""
    if unchanged is not None and unchanged.dtype != x.dtype:
        raise check.error(f"unchanged is {unchanged.dtype}, but must be {x.dtype}", TypeError)
    # A trace's sizes are tensors, and reading one draws a warning.
    if not is_tracing() and parameters.shape[1] != each * x.shape[1]:
        complaint = f"but must have {each} for each of the {x.shape[1]} of x"
        raise check.error(f"{name} has {parameters.shape[1]} channels, {complaint}")


def empty_step(x: Tensor, parameters: Tensor, unchanged: Tensor | None = None) -> Step:
    batch, channels, length = x.shape
    dtype = promoted(x, parameters)
    y = empty_along(x, length, channels if unchanged is None else 2 * channels, dtype)
    return y, x.new_empty(batch, dtype=torch.float32)


def without_padding(x: Tensor, mask: Tensor | None) -> Tensor:
    """An input of a plain formula. A NaN under the mask would otherwise reach the gradients."""
    x = widened(x)
    return x if mask is None else x.masked_fill((mask == 0) & ~x.isfinite(), 0)


def summed(log_slopes: Tensor, mask: Tensor | None) -> Tensor:
    return masked(log_slopes, mask).sum((1, 2))


def joined(unchanged: Tensor | None, y: Tensor, flip: bool, dtype: torch.dtype) -> Tensor:
    y = y.to(dtype) if unchanged is None else torch.cat([unchanged.to(dtype), y.to(dtype)], 1)
    return y.flip(1) if flip else y


def example_mask(batch: int, length: int) -> Tensor:
    return within(ragged(batch, length, 2), length)[:, None].float()
