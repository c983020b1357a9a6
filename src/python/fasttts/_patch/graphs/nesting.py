"""Says whether a module that is called now may be replayed, given the calls that enclose it."""

import enum
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from fasttts._graphs.scope import current
from fasttts._patch.check.isolation import checking
from fasttts._patch.fusion.modules import has_global_hooks
from fasttts._plain import needs_plain


class Level(enum.Enum):
    NETWORK = enum.auto()
    """No network's call encloses it."""
    PART = enum.auto()
    """It is within a network that cannot be replayed whole."""
    CLOSED = enum.auto()
    """It is within a call that is being watched or captured, or that runs eagerly as a whole."""


class _Nesting(threading.local):
    level = Level.NETWORK

    def call(self, level: Level, function: Callable[..., Any], *arguments: Any) -> Any:
        outer, self.level = self.level, level
        try:
            return function(*arguments)
        finally:
            self.level = outer


nesting = _Nesting()
is_on = False


def may_replay(module: nn.Module) -> bool:
    """Whether this is an ordinary call in training, which nothing else is recording."""
    if not is_on or nesting.level is Level.CLOSED or checking.is_active or checking.runs_originals:
        return False
    if not (torch.is_grad_enabled() or module.training) or hasattr(module, "_is_replica"):
        return False
    if current.scope or needs_plain() or has_global_hooks() or torch.is_anomaly_enabled():
        return False
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        return False
    return not (torch.is_inference_mode_enabled() or _is_checkpointed())


def _is_checkpointed() -> bool:
    """Activation checkpointing repeats a call in the backward pass, and needs the same noise."""
    # Forward mode is off within an `autograd.Function`, which the reentrant kind is.
    if torch._C._current_graph_task_id() >= 0 or not torch._C._is_fwd_grad_enabled():
        return True
    try:  # The other kind has hooks for saved tensors, and PyTorch 2.4 shows those only this way.
        with torch.autograd.graph.disable_saved_tensors_hooks(""):
            return False
    except RuntimeError:
        return True


def prefers_calls(module: object, x: object) -> bool:
    """Whether a rule should call a network, where it would otherwise inline the network's code."""
    if not is_on or not (isinstance(x, Tensor) and x.is_cuda and isinstance(module, nn.Module)):
        return False
    return may_replay(module)
