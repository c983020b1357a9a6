"""Joins native functions to PyTorch: as operators, on the tensors' device and current stream."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

_library = torch.library.Library("fasttts", "DEF")


def define(schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    """Registers `torch.ops.fasttts.<name>`. `fake` makes its outputs without filling them.

    `torch.library.custom_op` would be shorter, but costs more on every call.
    """
    name, parenthesis, rest = schema.partition("(")
    qualified = f"fasttts::{name}"
    torch.library.define(qualified, parenthesis + rest, lib=_library)
    torch.library.impl(qualified, ("cpu", "cuda"), run, lib=_library)
    torch.library.register_fake(qualified, fake, lib=_library)
    return getattr(torch.ops.fasttts, name).default


def call(function: Callable[..., object], device: torch.device, *arguments: object) -> object:
    """Calls a native function, lending it the tensors among `arguments` and any workspace.

    torch's allocator owns the workspace, so its reuse is ordered on the stream and a CUDA graph
    keeps it.
    """

    def allocate(size: int) -> object:
        return to_dlpack(torch.empty(size, dtype=torch.uint8, device=device))

    lent = [
        to_dlpack(a.detach() if a.requires_grad else a) if isinstance(a, torch.Tensor) else a
        for a in arguments
    ]
    if device.type == "cpu":
        return function((-1, torch.get_num_threads(), allocate), *lent)
    with torch.cuda.device(device):
        return function((device.index, torch.cuda.current_stream().cuda_stream, allocate), *lent)


def detached(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach() if tensor.requires_grad else tensor


def needs_gradient(*tensors: torch.Tensor | None) -> bool:
    """Whether an `autograd.Function` is worth its cost."""
    for tensor in tensors:
        if tensor is not None and tensor.requires_grad:
            return torch.is_grad_enabled()
    return False
