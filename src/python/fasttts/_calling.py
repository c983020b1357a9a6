"""Calls native functions with PyTorch's tensors, on their device and its current stream."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from fasttts import _native

_native.set_tensor_types(
    Tensor, torch.nn.Parameter, lambda x: to_dlpack(x.detach() if x.requires_grad else x)
)

is_ordinary = _native.OrdinaryCall(
    (
        torch._C._len_torch_dispatch_stack,
        torch._C._is_torch_function_mode_enabled,
        torch._C._is_tracing,
        torch._C._are_functorch_transforms_active,
        torch._C._autograd._profiler_enabled,
    ),
    Tensor.is_neg,
    Tensor.data_ptr,
).holds_for
"""Whether PyTorch's dispatcher would only pass these arguments on: no mode, trace, transform or
profiler is active, and each tensor is just its memory. Dynamo cannot trace this."""


class State:
    """A first argument that stands for a native object, which is made on first use on each device.

    The objects are freed with it, except that one which a captured graph uses is never freed.
    """

    def __init__(self, user: str, make: Callable[..., object], *arguments: object) -> None:
        self._user, self._make, self._arguments = user, make, arguments
        self._made: dict[torch.device, object] = {}

    def on(self, device: torch.device) -> object:
        made = self._made.get(device)
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            if made is None:
                complaint = "call it once on this GPU before a capture"
                raise RuntimeError(f"fasttts.{self._user}: {complaint}")
            _in_graphs[id(made)] = made
        if made is None:
            if device.type == "cuda":
                _retired.clear()
            made = self._made.setdefault(device, call(self._make, device, *self._arguments))
            if device.type == "cuda":
                weakref.finalize(self, _retired.append, made)
        return made


_in_graphs: dict[int, object] = {}
_retired: list[object] = []
"""These native objects are no longer used. Freeing GPU memory waits, and spoils a capture, so
they are kept until the next object is made, which waits anyway."""


def call(function: Callable[..., object], device: torch.device, *arguments: object) -> Any:
    """Calls a native function, lending it the tensors among `arguments` and any workspace.

    torch's allocator owns the workspace, so its reuse is ordered on the stream and a CUDA graph
    keeps it.
    """
    gpu, allocate = _place(device)
    if gpu < 0:
        context = gpu, torch.get_num_threads(), allocate
    elif gpu == torch._C._cuda_getDevice():
        context = gpu, torch._C._cuda_getCurrentRawStream(gpu), allocate
    else:
        with torch.cuda.device(gpu):
            return call(function, device, *arguments)
    if arguments and type(arguments[0]) is State:
        return function(context, arguments[0].on(device), *arguments[1:])
    return function(context, *arguments)


@functools.cache
def _place(device: torch.device) -> tuple[int, Callable[[int], Tensor]]:
    """The GPU's index, or -1 for the CPU, and a function that allocates bytes there."""
    index = -1 if device.type == "cpu" else device.index
    return index, lambda size: torch.empty(size, dtype=torch.uint8, device=device)
