"""Notices when a model's parameters have been replaced by others, which a reducer does not hold."""

import gc
import weakref
from collections.abc import Iterable

from torch import Tensor, nn


class Models:
    """The outermost modules that hold any of some parameters.

    A reducer is given only tensors, and a tensor does not know its module. So this looks
    through the objects that the garbage collector tracks.
    """

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        ours = set(map(id, parameters))
        modules = [each for each in gc.get_objects() if issubclass(type(each), nn.Module)]
        inner = {id(child) for module in modules for child in _members(module, "_modules")}
        held = [(module, _parameters_of(module)) for module in modules if id(module) not in inner]
        self._models = [(weakref.ref(model), set(ids)) for model, ids in held if ours & set(ids)]

    def have_replaced(self, parameters: Iterable[Tensor]) -> bool:
        """Whether a model has lost one of these parameters, and gained another trainable one."""
        unused = set(map(id, parameters))
        for reference, before in self._models:
            model = reference()
            if model is not None and unused & before:
                now = _parameters_of(model)
                has_gained = any(now[new].requires_grad for new in now.keys() - before)
                if has_gained and (unused & before) - now.keys():
                    return True
        return False


def _members(module: nn.Module, kind: str) -> list[object]:
    """It calls none of the module's methods, since the module may be half made or scripted."""
    members = vars(module).get(kind)
    return [] if members is None else [each for each in members.values() if each is not None]


def _parameters_of(model: nn.Module) -> dict[int, Tensor]:
    found: dict[int, Tensor] = {}
    seen, waiting = {id(model)}, [model]
    while waiting:
        module = waiting.pop()
        found |= {id(p): p for p in _members(module, "_parameters") if isinstance(p, Tensor)}
        for child in _members(module, "_modules"):
            if isinstance(child, nn.Module) and id(child) not in seen:
                seen.add(id(child))
                waiting.append(child)
    return found
