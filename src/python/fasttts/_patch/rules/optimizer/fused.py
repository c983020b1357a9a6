"""One fused step of an Adam or AdamW whose own settings do not ask for it."""

import collections
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.adamw import AdamW, adamw
from torch.optim.optimizer import Optimizer, _get_scalar_dtype

State = dict[str, Tensor]

_MOMENTS = "exp_avg", "exp_avg_sq", "max_exp_avg_sq"


@torch.no_grad()
def step(optimizer: Optimizer, overflow: Tensor | None) -> None:
    """If `overflow` holds 1, the step changes no value."""
    for group in optimizer.param_groups:
        parameters = [each for each in group["params"] if each.grad is not None]
        if parameters:
            _step_group(optimizer, group, parameters, overflow)


def _step_group(
    optimizer: Optimizer, group: dict[str, Any], parameters: list[Any], overflow: Tensor | None
) -> None:
    names = _MOMENTS if group["amsgrad"] else _MOMENTS[:2]
    states = [optimizer.state[parameter] for parameter in parameters]
    gradients, misplaced = [], []
    for parameter, state in zip(parameters, states, strict=True):
        if not state:
            state["step"] = torch.zeros((), dtype=torch.float32, device=parameter.device)
            state.update({name: torch.zeros_like(parameter) for name in names})
        strides = parameter.stride()
        gradients.append(_laid_out(parameter.grad, strides))
        for name in names:
            state[name] = _laid_out(state[name], strides)
        if state["step"].device != parameter.device or state["step"].dtype != torch.float32:
            misplaced.append((state, parameter.device))
    _move_counters(misplaced, torch.float32)

    moments = [[state[name] for state in states] if name in names else [] for name in _MOMENTS]
    is_decoupled = group.get("decoupled_weight_decay", isinstance(optimizer, AdamW))
    update: Any = adamw if is_decoupled else adam
    update(
        *(parameters, gradients, *moments, [state["step"] for state in states]),
        **{name: float(group[name]) for name in ("lr", "weight_decay", "eps")},
        **{name: bool(group[name]) for name in ("amsgrad", "maximize")},
        beta1=float(group["betas"][0]),
        beta2=float(group["betas"][1]),
        fused=True,
        found_inf=overflow,
    )
    # The kernels do not tell autograd of their writes, so a stale graph would go unnoticed.
    for parameter in parameters:
        torch.autograd.graph.increment_version(parameter)


def _laid_out(tensor: Tensor, strides: tuple[int, ...]) -> Tensor:
    """The kernels walk through memory, so a parameter's tensors must all have its strides."""
    if tensor.stride() == strides:
        return tensor
    axes = zip(tensor.shape, tensor.stride(), strides, strict=True)
    if all(size == 1 or given == wanted for size, given, wanted in axes):
        return tensor.as_strided(tensor.shape, strides)
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)


def return_counters(optimizer: Optimizer) -> None:
    """Puts each `step` on the host, where PyTorch keeps it. The next fused step moves it back."""
    dtype, host = _get_scalar_dtype(), torch.device("cpu")
    groups = (g for g in optimizer.param_groups if not (g.get("fused") or g.get("capturable")))
    states = (optimizer.state.get(each, {}) for group in groups for each in group["params"])
    counted = (state for state in states if isinstance(state.get("step"), Tensor))
    moved = (s for s in counted if not s["step"].is_cpu or s["step"].dtype != dtype)
    _move_counters(((state, host) for state in moved), dtype)


def _move_counters(moves: Iterable[tuple[State, torch.device]], dtype: torch.dtype) -> None:
    """Makes one copy for each pair of devices, and waits only for a copy to the host."""
    routes = collections.defaultdict(list)
    for state, target in moves:
        routes[state["step"].device, target].append(state)
    for (_, target), states in routes.items():
        to_host = target.type == "cpu"
        joined = torch.stack([state["step"].reshape(()) for state in states])
        counters = joined.to(target, dtype, non_blocking=not to_host).unbind()
        for state, counter in zip(states, counters, strict=True):
            state["step"] = counter.clone() if to_host else counter
