"""Dropout for the layers: the seed that a kernel takes, and its mask for the plain formula."""

import torch
from torch import Tensor
from torch.nn import functional

from fasttts import _native
from fasttts._binding import Launch, operator
from fasttts._plain import needs_plain
from fasttts._value_check import ValueCheck


def seed_for(check: ValueCheck, like: Tensor, **rates: float) -> Tensor | None:
    """Checks the rates, and draws a seed if a kernel may need one.

    It is drawn on the device, so that it changes between replays of a captured graph.
    """
    drops = False
    for name, rate in rates.items():
        if not isinstance(rate, (int, float)):
            raise check.error(f"{name} is {type(rate).__name__}, not a number", TypeError)
        if not 0 <= rate <= 1:
            raise check.error(f"{name} is {rate}, but must be from 0 to 1")
        drops = drops or rate > 0
    return torch.randint(2**62, (1,), device=like.device) if drops and not needs_plain() else None


def dropped(x: Tensor, rate: float, seed: Tensor | None, number: int = 0) -> Tensor:
    """Dropout in a plain formula. With a seed it drops what the kernel's mask `number` drops, as
    double backward needs. `x` must have the axes of the kernel's pass, in the same order."""
    if rate == 0:
        return x
    if seed is None:
        return functional.dropout(x, rate)
    # The factors are float32, which is too coarse for a gain in float64.
    return x * (_factors(seed, list(x.shape), rate, number) != 0) / (1 - rate if rate < 1 else 1)


@operator("dropout_factors")
def _factors(launch: Launch, seed: Tensor, shape: list[int], rate: float, number: int) -> Tensor:
    out = seed.new_empty(shape, dtype=torch.float32)
    launch(_native.dropout_factors, seed.device, seed, rate, number, out)
    return out
