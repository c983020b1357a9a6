"""The tensors that layers store in each call as a by-product, and that a replay does not store.

These are the `weight` that weight norm or spectral norm computes, and attention's weights. Left
alone they would be those of the last eager call, so a replay puts stand-ins in their places.
"""

from typing import Any, NoReturn

import torch
from torch import nn
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from fasttts._patch.rules.attention.weights import Weights
from fasttts._patch.rules.layers.weights import OnDemand

NORMS = WeightNorm, SpectralNorm


class _Normalized(OnDemand):
    """The rule "weights" replaces it, where it would write to one of its own."""


class _Absent:
    """Any use of it is an error. A copy or a pickle of it is None."""

    def __init__(self, title: str) -> None:
        self._title = title

    def _refuse(self, *_: object) -> NoReturn:
        raise RuntimeError(
            f"fasttts.patch replayed the last call as a CUDA graph, which does not store"
            f" {self._title}. Read it after a call in evaluation mode with no gradients, or"
            " train without graphs=True."
        )

    __getitem__ = __len__ = __array__ = __add__ = __radd__ = __mul__ = __rmul__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(torch.Tensor, name):
            raise AttributeError(name)
        self._refuse()

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        leaves = torch.utils._pytree.tree_leaves((args, kwargs))
        next(each for each in leaves if isinstance(each, cls))._refuse()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


def names_in(module: nn.Module) -> set[str]:
    hooks = module._forward_pre_hooks.values()
    stored = {name for name, x in vars(module).items() if type(x) in (Weights, _Absent)}
    return stored | {hook.name for hook in hooks if isinstance(hook, NORMS)}


class Derived:
    def __init__(self, network: nn.Module) -> None:
        self._stand_ins = [
            (vars(module), name, _stand_in(module, name))
            for module in network.modules()
            for name in names_in(module)
        ]

    def replace(self) -> None:
        for members, name, stand_in in self._stand_ins:
            members[name] = stand_in

    def read_by_trainer(self) -> str:
        """An attention layer stores real weights once the trainer has read them."""
        for members, name, _ in self._stand_ins:
            is_normed = any(
                getattr(x, "name", "") == name for x in members["_forward_pre_hooks"].values()
            )
            if type(members.get(name)) is torch.Tensor and not is_normed:
                return name
        return ""


def _stand_in(module: nn.Module, name: str) -> Any:
    for hook in module._forward_pre_hooks.values():
        if isinstance(hook, WeightNorm) and (hook.name, hook.dim) == (name, 0):
            weight = torch.empty(0).as_subclass(_Normalized)
            weight.v, weight.g = (getattr(module, f"{name}_{part}") for part in "vg")
            weight.has_graph = True
            return weight
    return _Absent(f"{type(module).__name__}.{name}")
