"""Decides when an operation is computed in plain PyTorch, and has helpers for the formulas.

A kernel has a first derivative, in reverse mode, and PyTorch cannot look inside it. So each
operation with a gradient is also written with PyTorch's own operators. That version runs for
tracing, export, forward mode, the `torch.func` transforms, double backward and float64.
"""

import ctypes
import functools
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.jit import is_tracing  # type: ignore[attr-defined]

from fasttts import _failures
from fasttts._calling import is_ordinary
from fasttts._status import Status

Function = Callable[..., Any]
P = ParamSpec("P")
R = TypeVar("R")


def constant_when_compiled(function: Any) -> Any:
    """`torch.compiler.assume_constant_result`, which would import Dynamo with this package."""
    function._dynamo_marked_constant = True
    return function


def is_recording() -> bool:
    """Whether the call is being traced or exported."""
    return bool(is_tracing() or (torch.compiler.is_compiling() and _is_exporting()))


@constant_when_compiled
def _is_exporting() -> bool:
    """Dynamo must run this and not trace it, since in 2.10 a traced `is_exporting()` is true."""
    if hasattr(torch.compiler, "is_exporting"):
        return torch.compiler.is_exporting()
    # Before 2.7 an export shows only in the call stack.
    return any(
        frame.f_globals.get("__name__") == "torch.export._trace"
        for frame, _ in traceback.walk_stack(sys._getframe())
    )


def is_transforming() -> bool:
    return forward_ad._current_level >= 0 or bool(_is_in_torch_func())


@constant_when_compiled
def _is_in_torch_func() -> bool:
    """Dynamo enters the transforms as it traces them, but in PyTorch 2.4 it cannot trace this."""
    return torch._C._are_functorch_transforms_active()


def needs_plain(*tensors: Tensor) -> bool:
    for tensor in tensors:
        if tensor.dtype == torch.float64:
            return True
    if torch.compiler.is_compiling():
        return is_recording() or is_transforming()
    # This is the same test with fewer Python calls, since every operation pays for it.
    return (
        torch._C._is_tracing()
        or forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
    )


def needs_plain_backward(*gradients: Tensor | None) -> bool:
    """Whether this backward pass is transformed, batched, or has `create_graph=True`, which is the
    only case in which gradients are enabled during one."""
    if torch.compiler.is_compiling():
        return False
    if torch.is_grad_enabled() or forward_ad._current_level >= 0:
        return True
    if is_ordinary(*gradients):
        return False
    is_batched = torch._C._functorch.is_legacy_batchedtensor  # For `is_grads_batched=True`
    return needs_plain() or any(each is not None and is_batched(each) for each in gradients)


def needs_gradient(*tensors: Tensor | None) -> bool:
    """Whether an `autograd.Function` is worth its cost."""
    for tensor in tensors:
        if tensor is not None and tensor.requires_grad:
            return torch.is_grad_enabled()
    return False


def gradients_by(
    plain: Function,
    arguments: Sequence[Any],
    wanted: Sequence[bool],
    upstream: Sequence[Tensor | None],
) -> list[Tensor | None]:
    """Returns the gradient of each argument, or None, by a backward pass that has a derivative.

    `wanted` may be shorter than `arguments`, and `upstream` shorter than the outputs of `plain`.
    """
    chosen = [index for index, needed in enumerate(wanted) if needed]
    inputs, keeps_graph = list(arguments), torch.is_grad_enabled()
    with torch.enable_grad():
        # New views make these partial derivatives, even if one argument was made from another.
        for index in chosen:
            inputs[index] = inputs[index].view_as(inputs[index])
        outputs = plain(*inputs)
    pairs = zip([outputs] if isinstance(outputs, Tensor) else outputs, upstream, strict=False)
    used = [
        (output, given) for output, given in pairs if given is not None and output.requires_grad
    ]
    found: dict[int, Tensor] = {}
    if used and chosen:
        roots, given = zip(*used, strict=True)
        leaves = [inputs[index] for index in chosen]
        gradients = torch.autograd.grad(
            roots, leaves, given, create_graph=keeps_graph, allow_unused=True
        )
        found = dict(zip(chosen, gradients, strict=True))
    return [found.get(index) for index in range(len(inputs))]


def without_autocast(function: Callable[P, R]) -> Callable[P, R]:
    """Turns autocast off on the first argument's device, since the kernels ignore it too."""

    @functools.wraps(function)
    def exact(*arguments: Any, **options: Any) -> R:
        first = arguments[0][0] if isinstance(arguments[0], list) else arguments[0]
        if first.is_meta or not torch.is_autocast_enabled(first.device.type):
            return function(*arguments, **options)
        with torch.autocast(first.device.type, enabled=False):
            return function(*arguments, **options)

    return exact


def status_of(like: Tensor, warns_as: str, *failures: tuple[Tensor, Status]) -> Tensor:
    """Returns each item's first failure, as [B] of int32, and warns as the operators do."""
    status = torch.zeros(like.shape[0], dtype=torch.int32, device=like.device)
    for has_failed, code in reversed(failures):
        status = torch.where(has_failed, int(code), status)
    if warns_as and not (is_recording() or torch.compiler.is_compiling() or like.is_meta):
        inner = status
        while torch._C._functorch.is_functorch_wrapped_tensor(inner):
            inner = torch._C._functorch.get_unwrapped(inner)
        with torch._C._DisableFuncTorch():
            _failures.report(warns_as, inner.flatten())
    return status


def checked_lengths(lengths: Tensor | None, like: Tensor, size: Any) -> tuple[Tensor, Tensor]:
    """Returns the lengths [B] as int64, with zero for any outside [0,size], and a mask of those."""
    if lengths is None:
        lengths = torch.zeros(like.shape[0], dtype=torch.int64, device=like.device) + size
    is_bad = (lengths < 0) | (lengths > size)
    return lengths.long().masked_fill(is_bad, 0), is_bad


def within(lengths: Tensor, size: Any) -> Tensor:
    """Returns a mask [B,size] that is false on padding."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def widened(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def contents_of(tensor: Tensor) -> bytes | None:
    """The bytes of an ordinary CPU tensor, or None for any other.

    A cache is keyed on these where it can be, since a write through `.data` or NumPy leaves a
    tensor's version as it was.
    """
    if type(tensor) not in (Tensor, torch.nn.Parameter) or not tensor.is_cpu:
        return None
    dense = tensor.contiguous()
    return ctypes.string_at(dense.data_ptr(), dense.nbytes)


def is_unchanged(module: torch.nn.Module, kind: type) -> bool:
    """Whether a kernel may stand for a submodule. One with hooks or a wrapper must be called."""
    hooks = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks
    return type(module) is kind and not hooks
