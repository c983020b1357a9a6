"""Joins native functions to PyTorch: as operators, on the tensors' device and current stream."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

Launch = Callable[..., object]
"""Either `call`, or while shapes are being traced, a function that does nothing."""

_library = torch.library.Library("fasttts", "DEF")


class Cost(NamedTuple):
    """What a call takes on a GPU. The FLOPs are those of the matrix products in its formula."""

    launches: int = 1
    flops: int = 0


costs: dict[str, Callable[..., Cost]] = {}
"""For `diagnose`, by the operator's qualified name. Each takes the operator's arguments."""


def operator(
    schema: str, cost: Callable[..., Cost] = lambda *_: Cost()
) -> Callable[[Callable[..., Any]], Any]:
    """Makes `torch.ops.fasttts.<name>` from `body(launch, *arguments)`.

    The body allocates its outputs and passes them to `launch`, so it is also its own fake
    implementation. `torch.library.custom_op` would cost more on every call.
    """
    name, parenthesis, rest = schema.partition("(")
    qualified = f"fasttts::{name}"
    costs[qualified] = cost

    def register(body: Callable[..., Any]) -> Any:
        # An output's layout may follow an input's, so Inductor must keep the order of its strides.
        tags = (torch.Tag.needs_fixed_stride_order,)
        torch.library.define(qualified, parenthesis + rest, lib=_library, tags=tags)
        torch.library.impl(qualified, ("cpu", "cuda"), functools.partial(body, call), lib=_library)
        torch.library.register_fake(qualified, lambda *a: body(_skip, *a), lib=_library)
        return getattr(torch.ops.fasttts, name).default

    return register


class State(NamedTuple):
    """An argument that stands for a native object, which is made on first use on each device.

    It is never dropped, since a captured graph may point into it.
    """

    user: str
    make: Callable[..., object]
    arguments: tuple[object, ...] = ()


def call(function: Callable[..., object], device: torch.device, *arguments: object) -> Any:
    """Calls a native function, lending it the tensors among `arguments` and any workspace.

    torch's allocator owns the workspace, so its reuse is ordered on the stream and a CUDA graph
    keeps it.
    """

    def allocate(size: int) -> object:
        return to_dlpack(torch.empty(size, dtype=torch.uint8, device=device))

    lent = _lend(arguments, device)
    if device.type == "cpu":
        return function((-1, torch.get_num_threads(), allocate), *lent)
    with torch.cuda.device(device):
        return function((device.index, torch.cuda.current_stream().cuda_stream, allocate), *lent)


def _skip(*_: object) -> None:
    pass


def _lend(arguments: tuple[object, ...], device: torch.device) -> list[object]:
    lent = list(arguments)
    for index, argument in enumerate(arguments):
        if argument is None:  # Asking whether it is a tensor takes far longer.
            continue
        if type(argument) is tuple:
            lent[index] = _lend(argument, device)
        elif type(argument) is State:
            lent[index] = _made(argument, device)
        elif isinstance(argument, Tensor):
            lent[index] = to_dlpack(argument.detach() if argument.requires_grad else argument)
    return lent


@functools.cache
def _made(state: State, device: torch.device) -> object:
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        raise RuntimeError(f"fasttts.{state.user}: call it once on this GPU before a capture")
    return call(state.make, device, *state.arguments)


def empty_status(like: Tensor) -> Tensor:
    return torch.empty(like.shape[0], dtype=torch.int32, device=like.device)


def empty_along(like: Tensor, length: int) -> Tensor:
    """[B,C,length], with its channels contiguous if those of `like` are."""
    batch, channels, _ = like.shape
    if like.stride(1) == 1 and like.stride(2) != 1:
        # Not a transposed view, which autograd would not let a user change in place.
        return like.new_empty_strided((batch, channels, length), (channels * length, 1, channels))
    return like.new_empty(batch, channels, length)


def distinct(*arguments: Any) -> tuple[Any, ...]:
    """Arguments for an `autograd.Function`, which Dynamo refuses if one tensor is there twice."""
    if not torch.compiler.is_compiling():
        return arguments
    return tuple([each.view_as(each) if isinstance(each, Tensor) else each for each in arguments])


def needs_gradient(*tensors: Tensor | None) -> bool:
    """Whether an `autograd.Function` is worth its cost."""
    for tensor in tensors:
        if tensor is not None and tensor.requires_grad:
            return torch.is_grad_enabled()
    return False
