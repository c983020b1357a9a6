"""Joins native functions to PyTorch: as operators, on the tensors' device and current stream."""

import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from fasttts import _failures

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

    If the schema's last argument is `str warns_as`, the body does not take it. Unless it is empty,
    failures in the last output, a status, are reported under that name. The operator does this
    itself, since `torch.compile` would drop a separate report as dead code.
    """
    name, parenthesis, rest = schema.partition("(")
    qualified = f"fasttts::{name}"
    warns = "str warns_as)" in rest
    costs[qualified] = functools.partial(_cost_with_report, cost) if warns else cost

    def register(body: Callable[..., Any]) -> Any:
        if warns:
            body = functools.partial(_with_report, body)
        # An output's layout may follow an input's, so Inductor must keep the order of its strides.
        tags = (torch.Tag.needs_fixed_stride_order,)
        torch.library.define(qualified, parenthesis + rest, lib=_library, tags=tags)
        torch.library.impl(qualified, ("cpu", "cuda"), functools.partial(body, call), lib=_library)
        torch.library.register_fake(qualified, lambda *a: body(_skip, *a), lib=_library)
        return getattr(torch.ops.fasttts, name).default

    return register


def _with_report(body: Callable[..., Any], launch: Launch, *arguments: Any) -> Any:
    outputs = body(launch, *arguments[:-1])
    if arguments[-1] and launch is call:
        _failures.report(arguments[-1], outputs[-1])
    return outputs


def _cost_with_report(cost: Callable[..., Cost], *arguments: Any) -> Cost:
    """A report copies the status to the host."""
    launches, flops = cost(*arguments[:-1])
    return Cost(launches + bool(arguments[-1]), flops)


class State:
    """An argument that stands for a native object, which is made on first use on each device.

    The objects end with it, except that one which a captured graph may point into stays for good.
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
"""Freeing a GPU's memory waits, and spoils a capture. So it is left until the next object is made,
which waits anyway."""


def call(function: Callable[..., object], device: torch.device, *arguments: object) -> Any:
    """Calls a native function, lending it the tensors among `arguments` and any workspace.

    torch's allocator owns the workspace, so its reuse is ordered on the stream and a CUDA graph
    keeps it.
    """

    def allocate(size: int) -> object:
        return to_dlpack(torch.empty(size, dtype=torch.uint8, device=device))

    if device.type == "cpu":
        return function((-1, torch.get_num_threads(), allocate), *_lend(arguments, device))
    with torch.cuda.device(device):
        context = device.index, torch.cuda.current_stream().cuda_stream, allocate
        return function(context, *_lend(arguments, device))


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
            lent[index] = argument.on(device)
        elif isinstance(argument, Tensor):
            lent[index] = to_dlpack(argument.detach() if argument.requires_grad else argument)
    return lent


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
