"""What a trace needs to know of `nn.Module`: its members, its hooks and its computed weights."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as module_file
from torch.nn.utils import parametrizations, parametrize
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from fasttts._patch.check.runs import Arguments, Unsupported
from fasttts._patch.fusion.graph import Variable, leaves_of
from fasttts._patch.fusion.tensors import Tensors
from fasttts._patch.fusion.values import Known, Symbol

ABSENT: Any = object()
_HOOKS = "_forward_hooks", "_backward_hooks", "_backward_pre_hooks"
_CONTAINERS = nn.ModuleList, nn.Sequential
_GLOBAL_HOOKS = [getattr(module_file, f"_global{name}") for name in (*_HOOKS, "_forward_pre_hooks")]


def has_global_hooks() -> bool:
    """Whether something other than `diagnose` watches every module's calls."""
    return any(_GLOBAL_HOOKS) and not all(
        is_ours(hook) for hooks in _GLOBAL_HOOKS for hook in hooks.values()
    )


def is_ours(hook: Any) -> bool:
    return str(getattr(getattr(hook, "func", hook), "__module__", "")).startswith("fasttts.")


class Modules:
    def __init__(self, tensors: Tensors, arguments: Arguments) -> None:
        roots = (each for each in leaves_of(arguments) if isinstance(each, nn.Module))
        self._given = {id(each) for root in roots for each in root.modules()}
        """The check runs on copies of these modules."""
        self._tensors, self._guards = tensors, tensors.guards
        self._computed: dict[tuple[str, str], Symbol] = {}
        """The weights that hooks have set so far, by their module's variable and their name."""

    def member(self, owner: Known, name: str) -> Any:
        """A parameter, buffer, submodule or computed weight. Any other name gives `ABSENT`."""
        module = owner.value
        if (owner.variable, name) in self._computed:
            return self._computed[owner.variable, name]
        if parametrize.is_parametrized(module, name):
            return self._parametrized(owner, name)
        if name in vars(module) or hasattr(type(module), name):
            return ABSENT
        for table in ("_parameters", "_buffers", "_modules"):
            if name in (members := getattr(module, table)):
                return self._guards.read(f"{owner.variable}.{table}[{name!r}]", members[name])
        return ABSENT

    def children(self, owner: Known) -> list[Any]:
        """The entries of a `ModuleList` or a `Sequential`."""
        kind, names = type(owner.value), ("__iter__", "__getitem__", "__len__")
        if not any(all(getattr(kind, n, 0) is getattr(c, n) for n in names) for c in _CONTAINERS):
            raise Unsupported(f"it loops over or indexes a {kind.__name__}")
        members = owner.value._modules
        keys = self._guards.read(f"tuple({owner.variable}._modules)", tuple(members))
        return [self._guards.read(f"{owner.variable}._modules[{k!r}]", members[k]) for k in keys]

    def before_call(self, owner: Known) -> None:
        """Does what `Module.__call__` would, for a module whose only hooks compute its weights."""
        module, name = owner.value, owner.variable
        title, others = type(module).__name__, (*_HOOKS, "_compiled_call_impl")
        test = f"bool({' or '.join(f'{name}.{each}' for each in others)})"
        if self._guards.read(test, any(getattr(module, each) for each in others)):
            raise Unsupported(f"it calls a {title} that has hooks, or is compiled")
        if inspect.getattr_static(module, "__call__") is not nn.Module.__call__:
            raise Unsupported(f"it calls a {title}, which has its own `__call__`")
        hooks = tuple(module._forward_pre_hooks.values())
        for hook in self._guards.read(f"(*{name}._forward_pre_hooks.values(),)", hooks):
            kind = type(getattr(hook, "value", None))
            if kind not in (WeightNorm, SpectralNorm):
                raise Unsupported(f"it calls a {title} that has hooks")
            weight = self._guards.read(f"{hook.variable}.name", hook.value.name)
            if kind is WeightNorm:
                found = self._normalized(hook, owner, f"{weight}_v", f"{weight}_g")
                store = _store, Variable(name), weight, found.node
                self._tensors.graph.effects.append(
                    self._tensors.graph.add("store", *store, example=None)
                )
            else:
                original = self._required(owner, f"{weight}_orig")
                found = self._spectral(
                    owner, original, _hooked, Variable(hook.variable), Variable(name)
                )
            self._computed[name, weight] = found

    def _required(self, owner: Known, name: str) -> Any:
        if (found := self.member(owner, name)) is not ABSENT:
            return found
        # A replica of `DataParallel` keeps its parameters as plain attributes.
        return self._guards.read(f"vars({owner.variable})[{name!r}]", vars(owner.value)[name])

    def _parametrized(self, owner: Known, name: str) -> Symbol:
        steps = self._required(self._required(owner, "parametrizations"), name)
        caches = f"{self._guards.name_of(parametrize)}._cache_enabled"
        if self._guards.read(caches, parametrize._cache_enabled):
            raise Unsupported("it runs within `parametrize.cached`")
        found = self.children(steps)
        kinds = [type(each.value) for each in found]
        if kinds == [parametrizations._WeightNorm]:
            return self._normalized(found[0], steps, "original1", "original0")
        if kinds == [parametrizations._SpectralNorm]:
            original = self._required(steps, "original")
            return self._spectral(owner, original, getattr, Variable(owner.variable), name)
        raise Unsupported(f"it uses a weight that is parametrized by {kinds[0].__name__}")

    def _normalized(self, rule: Known, owner: Known, v: str, g: str) -> Symbol:
        axis = self._guards.read(f"{rule.variable}.dim", rule.value.dim)
        tensors = self._required(owner, v).node, self._required(owner, g).node
        found: Symbol = self._tensors.record("normed_weight", torch._weight_norm, *tensors, axis)
        return found

    def _spectral(self, owner: Known, original: Symbol, function: Any, *args: Any) -> Symbol:
        """Spectral norm takes a step of its power iteration in each call, so it is not run here."""
        if id(owner.value) not in self._given:
            raise Unsupported("it uses spectral norm in a module that is not its own")
        weight = original.node
        found: Symbol = self._tensors.record(
            "spectral_weight",
            lambda _, *given: function(*given),
            weight,
            *args,
            example=weight.example,
        )
        self._tensors.graph.run_in_order(found.node)
        return found


def _store(module: nn.Module, name: str, weight: Tensor) -> None:
    """Weight norm's hook leaves the weight in its module, where a trainer may read it."""
    vars(module)[name] = weight


def _hooked(hook: SpectralNorm, module: nn.Module) -> Any:
    hook(module, ())
    return getattr(module, hook.name)
