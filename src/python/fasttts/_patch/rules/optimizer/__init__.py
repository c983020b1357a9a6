"""Steps a trainer's Adam and AdamW with PyTorch's fused kernels.

The optimizer's settings never say `fused`. So its checkpoints are the stock ones, loading one
changes nothing, and Lightning still clips its gradients. This rule edits no module. It wraps
`step`, the two methods that save the state, and the method in which `GradScaler` reads its flag.
"""

import weakref
from typing import Any

import torch
from torch import Tensor
from torch.amp.grad_scaler import GradScaler
from torch.optim.adam import Adam
from torch.optim.adamw import AdamW
from torch.optim.optimizer import Optimizer

from fasttts._patch import callers, compiling
from fasttts._patch.edits import Rule
from fasttts._patch.rules.optimizer import fused, obstacles
from fasttts._patch.sites import Site
from fasttts._patch.wrappers import Wrappers

RULE = Rule("optimizer", rb"(?!)", lambda edits: None)

_sites = callers.Sites(RULE.name, "fuses the optimizer's step of line {line}")
_wrappers = Wrappers()
_seen: weakref.WeakKeyDictionary[Optimizer, Site | None] = weakref.WeakKeyDictionary()
_fused: weakref.WeakSet[Optimizer] = weakref.WeakSet()
"""The optimizers whose step counters are on their parameters' devices."""
_overflows: dict[Optimizer, Tensor] = {}
"""The scaler's flag, for each optimizer that a scaler is stepping now."""
_is_on = False


def start(is_selected: bool) -> None:
    global _is_on
    _is_on = is_selected
    if not is_selected:
        _wrappers.remove()
        _sites.stop()
        _seen.clear()
        for optimizer in list(_fused):
            _unfuse(optimizer)
        return
    for kind in (Adam, AdamW):
        if "step" in vars(kind) and obstacles.is_pytorchs(obstacles.inside_hooks(kind.step)):
            _wrap_step(kind)
    for name in ("state_dict", "__getstate__"):
        _wrappers.install(Optimizer, name, _saving)
    _wrappers.install(GradScaler, "_maybe_opt_step", _without_reading)


def _wrap_step(kind: Any) -> None:
    """The new step goes inside PyTorch's hooks, which may change the gradients or the settings.

    PyTorch adds those when it makes a class's first instance, which may have happened already.
    """
    is_hooked = hasattr(kind.step, "hooked")
    kind.step = obstacles.inside_hooks(kind.step)
    _wrappers.install(kind, "step", _fusing)
    if is_hooked:
        kind.step = Optimizer.profile_hook_step(kind.step)
        kind.step.hooked = True


def is_fused(optimizer: Optimizer) -> bool:
    """Whether this rule took the optimizer's latest step."""
    return isinstance(optimizer, Adam | AdamW) and optimizer in _fused


def _site_of(optimizer: Optimizer) -> Site | None:
    if not _is_on or not isinstance(optimizer, Adam | AdamW):
        return None
    if optimizer not in _seen:
        _seen[optimizer] = _sites.of_caller()
    return _seen[optimizer]


def _unfuse(optimizer: Optimizer) -> None:
    if is_fused(optimizer):
        fused.return_counters(optimizer)
        _fused.discard(optimizer)


def _fusing(stock: Any) -> Any:
    def step(self: Optimizer, closure: Any = None) -> Any:
        site = None if compiling.is_compiling() else _site_of(self)
        if site is None:
            return stock(self, closure)
        with torch.enable_grad():
            loss = closure() if closure is not None else None
        overflow = _overflows.get(self)
        if reason := obstacles.in_settings(self) or obstacles.in_tensors(self):
            site.decline(reason)
            _unfuse(self)
            if overflow is None or not overflow.item():
                stock(self)
        else:
            site.count()
            _fused.add(self)
            fused.step(self, overflow)
        return loss

    return step


def _saving(stock: Any) -> Any:
    def save(self: Optimizer, *arguments: Any, **options: Any) -> Any:
        if is_fused(self):
            fused.return_counters(self)
        return stock(self, *arguments, **options)

    return save


def _without_reading(stock: Any) -> Any:
    """The scaler has unscaled the gradients, and would now read whether they overflowed."""

    def step(self: GradScaler, optimizer: Any, state: Any, *arguments: Any, **options: Any) -> Any:
        site = None if compiling.is_compiling() else _site_of(optimizer)
        if site is None or arguments or options or obstacles.in_settings(optimizer):
            return stock(self, optimizer, state, *arguments, **options)
        flags = list(state["found_inf_per_device"].values())
        if reason := obstacles.to_skipping(self, optimizer, flags):
            site.place.check = f"GradScaler still reads its flag, since {reason}"
            return stock(self, optimizer, state)
        _overflows[optimizer] = flags[0]
        try:
            return optimizer.step()
        finally:
            del _overflows[optimizer]

    return step
