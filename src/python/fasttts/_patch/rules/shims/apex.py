"""Stands in for the parts of NVIDIA's Apex that it has since dropped, with PyTorch's own."""

import contextlib
import functools
import types
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree

_scalers: weakref.WeakKeyDictionary[Any, torch.GradScaler] = weakref.WeakKeyDictionary()


def initialize(model: nn.Module, optimizer: Any, opt_level: str = "O1") -> tuple[nn.Module, Any]:
    """O1 and O2 are both float16 autocast, with float32 parameters and outputs."""
    if opt_level not in ("O1", "O2"):
        raise ValueError(f"fasttts.patch: opt_level is {opt_level!r}, but must be 'O1' or 'O2'")
    device = next(model.parameters()).device.type
    scaler = _scalers[optimizer] = torch.GradScaler(device)
    forward, step = model.forward, optimizer.step

    def widened(tensor: Tensor) -> Tensor:
        return tensor.float() if tensor.dtype == torch.float16 else tensor

    @functools.wraps(forward)
    def mixed_forward(*arguments: Any, **options: Any) -> Any:
        with torch.autocast(device, torch.float16):
            return _pytree.tree_map_only(Tensor, widened, forward(*arguments, **options))

    def scaled_step(optimizer: Any) -> None:
        optimizer.step = step  # The scaler calls it, unless a gradient has overflowed.
        try:
            scaler.step(optimizer)
            scaler.update()
        finally:
            optimizer.step = types.MethodType(scaled_step, optimizer)

    vars(model)["forward"] = mixed_forward
    optimizer.step = types.MethodType(scaled_step, optimizer)
    return model, optimizer


@contextlib.contextmanager
def scale_loss(loss: Tensor, optimizer: Any) -> Iterator[Tensor]:
    yield _scalers[optimizer].scale(loss)
    _scalers[optimizer].unscale_(optimizer)


def master_params(optimizer: Any) -> Iterator[Tensor]:
    return (parameter for group in optimizer.param_groups for parameter in group["params"])
