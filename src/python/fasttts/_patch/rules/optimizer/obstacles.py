"""Why an optimizer must take its own step, or a scaler must read its flag. "" means no reason."""

import os
import sys
from typing import Any

import torch
from torch import Tensor, nn
from torch.amp.grad_scaler import GradScaler
from torch.optim import lr_scheduler
from torch.optim.optimizer import Optimizer

_BASE = sys.modules[Optimizer.__module__]


def inside_hooks(step: Any) -> Any:
    """A class's `step` without the function that PyTorch puts around it to call hooks."""
    is_hooked = hasattr(step, "hooked") and _file_of(step) == _BASE.__file__
    return step.__wrapped__ if is_hooked else step


def is_pytorchs(step: Any) -> bool:
    """PyTorch's own `step` is inside a decorator from the file of `Optimizer`."""
    return _file_of(step) == _BASE.__file__


def in_settings(optimizer: Optimizer) -> str:
    kind: Any = type(optimizer)
    is_ours = os.path.dirname(_file_of(inside_hooks(kind.step))) == os.path.dirname(__file__)
    if not is_ours or not kind._init_group.__module__.startswith("torch."):
        return f"{kind.__name__} has a step of its own"
    if getattr(optimizer, "_step_supports_amp_scaling", False):
        return "the trainer has set fused"
    for group in optimizer.param_groups:
        chosen = [name for name in ("fused", "foreach") if group.get(name) is not None]
        chosen += [name for name in ("capturable", "differentiable") if group.get(name)]
        if chosen:
            return f"the trainer has set {chosen[0]}"
        settings = group["lr"], *group["betas"], group["eps"], group["weight_decay"]
        if any(isinstance(each, Tensor) for each in settings):
            return "one of its settings is a tensor"
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        return "a CUDA graph is being captured"
    return ""


def in_tensors(optimizer: Optimizer) -> str:
    for group in optimizer.param_groups:
        if len(set(map(id, group["params"]))) < len(group["params"]):
            return "it was given a parameter twice"
        for parameter in group["params"]:
            if parameter.grad is not None and (reason := _in_parameter(optimizer, parameter)):
                return reason
    return ""


def _in_parameter(optimizer: Optimizer, parameter: Any) -> str:
    if type(parameter) not in (nn.Parameter, Tensor) or type(parameter.grad) is not Tensor:
        return "a parameter or its gradient is a subclass of Tensor"
    if parameter.dtype != torch.float32 or not (parameter.is_cuda or parameter.is_cpu):
        return f"a parameter is {parameter.dtype} on {parameter.device.type}"
    if parameter.grad.layout != torch.strided:
        return "a gradient is sparse"
    if not parameter.is_contiguous() and not _is_dense(parameter):
        return "a parameter has gaps in memory"
    state = optimizer.state.get(parameter, {})
    if state and not isinstance(state.get("step"), Tensor):
        return "its step counter is not a tensor"
    # The CPU's kernel checks none of this, and would write out of bounds.
    kind = parameter.shape, parameter.dtype, parameter.device
    for each in (parameter.grad, *map(state.get, ("exp_avg", "exp_avg_sq", "max_exp_avg_sq"))):
        if each is not None and (each.shape, each.dtype, each.device) != kind:
            return "a parameter differs from its gradient or its state in shape, dtype or device"
    return ""


def _is_dense(tensor: Tensor) -> bool:
    axes = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return tensor.permute(axes).is_contiguous()


def to_skipping(scaler: GradScaler, optimizer: Any, flags: list[Tensor]) -> str:
    """Without the read, `step` is called even after an overflow. Nobody must be able to tell."""
    if type(scaler).unscale_ is not GradScaler.unscale_:
        return f"{type(scaler).__name__} unscales in its own way"
    if len(flags) != 1:
        return "the gradients are on several devices"
    if not _is_called_directly(optimizer):
        return "the optimizer's step has been wrapped"
    hooks = (
        *(_BASE._global_optimizer_pre_hooks, _BASE._global_optimizer_post_hooks),
        *(optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks),
    )
    modules = (getattr(hook, "__module__", None) for each in hooks for hook in each.values())
    if not all(str(module).startswith(("fasttts.", "torch.profiler.")) for module in modules):
        return "the optimizer's step has a hook"
    return ""


def _is_called_directly(optimizer: Any) -> bool:
    """Whether `optimizer.step` is its class's. A scheduler's wrapper only notes the call."""
    step, own = optimizer.step, type(optimizer).step
    if _file_of(step) == lr_scheduler.__file__:
        return any(cell.cell_contents is own for cell in step.__closure__)
    return getattr(step, "__func__", None) is own


def _file_of(function: Any) -> str:
    return str(getattr(getattr(function, "__code__", None), "co_filename", ""))
