"""What a kernel does in place of a layer's own steps: its softmax, its dropout and its weights."""

from collections.abc import Collection
from typing import Any

from torch import nn
from torch.nn import functional

from fasttts._patch.check.isolation import checking
from fasttts._patch.rules.attention import weights
from fasttts._plain import is_unchanged


def why_not(layer: nn.Module, skipped: Collection[type]) -> str:
    """Why the layer's own code must run, if we would not call its submodules of these types."""
    for child in layer._modules.values():
        if child is None or type(child) not in skipped:
            continue
        if not is_unchanged(child, type(child)):
            what = "identity" if type(child) is nn.Identity else "softmax or dropout"
            return f"its {what} has a hook"
        is_dropping = type(child) is nn.Dropout and child.training and child.p
        if is_dropping and is_dropout_replaced():
            return "torch.nn.functional.dropout was replaced"
    return "the trainer reads its weights" if weights.were_read(layer) else ""


def is_dropout_replaced() -> bool:
    """A comparison of two runs often does so for a while, and a check then sees no dropout."""
    return getattr(functional.dropout, "__module__", "") != functional.__name__


def dropout_of(layer: Any, dropout: float | str) -> float:
    """The probability for this call. `dropout` is a probability, or the submodule that has it."""
    if checking.is_active:
        return 0.0
    if isinstance(dropout, float):
        return dropout
    module = layer._modules[dropout]
    return float(module.p) if module.training else 0.0
