"""Answers the interpreter's questions about objects: their attributes, entries and calls."""

import functools
import inspect
import math
import operator
import types
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from fasttts._patch.check.runs import Arguments, Unsupported
from fasttts._patch.fusion import operators
from fasttts._patch.fusion.functions import Callee, callee_of
from fasttts._patch.fusion.graph import mapped
from fasttts._patch.fusion.interpreter import Frame
from fasttts._patch.fusion.modules import ABSENT, Modules
from fasttts._patch.fusion.tensors import Tensors
from fasttts._patch.fusion.values import (
    Bound,
    HostIntegers,
    Known,
    OutsideList,
    Super,
    Symbol,
    is_plain,
)
from fasttts._patch.sites import Site

_OF_NUMBERS = {range, int, float, bool, abs, min, max, round, divmod}
_OF_NUMBERS |= {each for each in vars(math).values() if isinstance(each, types.BuiltinFunctionType)}
_OF_SEQUENCES = {list, tuple, zip, enumerate, reversed}
_METHODS: dict[type, tuple[str, ...]] = {
    list: ("append", "extend", "insert", "pop"),
    dict: ("get", "items", "keys", "values"),
}


class Tracer:
    def __init__(self, arguments: Arguments, drops: bool) -> None:
        self.tensors = Tensors(drops)
        self.graph, self.guards = self.tensors.graph, self.tensors.guards
        self.sites: dict[Site, None] = {}
        """Other rules' sites, whose work the graph has taken over."""
        self.callees: list[Callee] = []
        """The functions that are running, with the innermost last."""
        self._modules = Modules(self.tensors, arguments)

    def run(self, callee: Callee, variables: dict[str, Any]) -> Any:
        self.callees.append(callee)
        result = Frame(self, callee, variables).run()
        self.callees.pop()
        return result

    def concrete(self, value: Any) -> Any:
        return self.tensors.concrete(value) if isinstance(value, Symbol) else value

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Symbol):
            return self.tensors.attribute(owner, name)
        if name in _METHODS.get(type(owner), ()):
            return Bound(name, owner)
        if isinstance(owner, torch.device | torch.dtype) and is_plain(getattr(owner, name)):
            return getattr(owner, name)
        if isinstance(owner, Super):
            kind = f"super({self.guards.name_of(owner.kind)}, type({owner.owner.variable}))"
            found = getattr(super(owner.kind, type(owner.owner.value)), name)
            return Bound(self.guards.read(f"{kind}.{name}", found), owner.owner)
        if not isinstance(owner, Known):
            raise Unsupported(f"it uses `{name}` of a {type(owner).__name__.lower()}")
        value = owner.value
        if isinstance(value, Site):
            return Bound(name, owner)
        member = self._modules.member(owner, name) if isinstance(value, nn.Module) else ABSENT
        if member is not ABSENT:
            return member
        # Any other lookup would run code, which could do anything.
        found = inspect.getattr_static(value, name)
        if isinstance(found, property) and not isinstance(value, type):
            getter = self.guards.read(f"type({owner.variable}).{name}.fget", found.fget)
            return self.call(getter, [owner], {})
        if isinstance(found, types.FunctionType) and not isinstance(value, type | types.ModuleType):
            if name not in vars(value):
                self.guards.read(f"{name!r} in {owner.variable}.__dict__", False)
                return Bound(self.guards.read(f"type({owner.variable}).{name}", found), owner)
        elif hasattr(found, "__get__") and not callable(getattr(value, name)):
            raise Unsupported(f"it reads `{name}`, which is computed")
        return self.guards.read(f"{owner.variable}.{name}", getattr(value, name))

    def entries(self, owner: Any) -> Iterable[Any]:
        if isinstance(owner, Known):
            return self._modules.children(owner)
        if not isinstance(owner, list | tuple | range | dict):
            raise Unsupported("it loops over a tensor or an iterator")
        return owner

    def entry(self, owner: Any, index: Any) -> Any:
        if isinstance(owner, Symbol):
            return self.tensors.index(owner, index)
        index = mapped(self.concrete, index)
        if isinstance(owner, HostIntegers):
            return owner.numbers[operator.index(index)]
        if isinstance(owner, Known) and isinstance(index, str):
            if type(owner.value).__getitem__ not in (dict.__getitem__, nn.ModuleDict.__getitem__):
                raise Unsupported(f"it indexes a {type(owner.value).__name__}")
            self.guards.read(f"{index!r} in {owner.variable}", index in owner.value)
            return self.guards.read(f"{owner.variable}[{index!r}]", owner.value[index])
        return self.entries(owner)[index]  # type: ignore[index]

    def call(self, callee: Any, args: list[Any], options: dict[str, Any]) -> Any:
        match callee:
            case Bound(str(name), Symbol() as tensor):
                return self.tensors.method(tensor, name, args, options)
            case Bound(str(name), Known(Site() as site) as known):
                return self._call_site(site, known, name, args, options)
            case Bound(str(name), owner):
                given = [self.entries(args[0])] if name == "extend" else args
                result = getattr(owner, name)(*given)
                return list(result) if name in ("items", "keys", "values") else result
            case Bound(function, owner):
                return self.call(function, [owner, *args], options)
            case Known(Site() as site):
                return self._call_site(site, callee, "__call__", args, options)
            case Known(nn.Module()):
                self._modules.before_call(callee)
                return self.call(self.attribute(callee, "forward"), args, options)
            case Known(function) if function in operators.FUNCTIONS:
                return self.tensors.call(operators.FUNCTIONS[function], function, args, options)
            case Known(type() | types.BuiltinFunctionType() as function):
                return self._call_builtin(function, args, options)
            case Known(function):
                found = callee_of(function)
                return self.run(found, found.bind(args, options, self.guards))
        raise Unsupported("it calls something that is not a function")

    def _call_site(self, site: Site, known: Known, name: str, args: Any, options: Any) -> Any:
        self.guards.read(f"{known.variable}.is_stopped", site.is_stopped)
        return site.traced(self, name, args, options)

    def _call_builtin(self, function: Any, args: list[Any], options: dict[str, Any]) -> Any:
        if function in _OF_SEQUENCES:
            count = len(args) if function is zip else 1
            found = function(*map(self.entries, args[:count]), *args[count:], **options)
            return found if function is list else tuple(found)
        if function in _OF_NUMBERS:
            return function(*mapped(self.concrete, args), **options)
        match function.__name__ if function.__module__ in ("builtins", "torch") else "", args:
            case "len", [Symbol() as x]:
                return self.tensors.method(x, "size", [0], {})
            case "len", [values]:
                return len(list(self.entries(values)))
            case "dict", []:
                return dict(options)
            case "sum", [values, *start]:
                add = functools.partial(self.tensors.operate, operator.add)
                return functools.reduce(add, self.entries(values), start[0] if start else 0)
            case "isinstance", [value, kinds] if not isinstance(value, Bound):
                return isinstance(_example_of(value), mapped(_example_of, kinds))
            case "hasattr", [Known(value, variable), str(name)]:
                if isinstance(getattr(type(value), name, None), property):
                    raise Unsupported(f"it asks for `{name}`, which is computed")
                return self.guards.read(f"hasattr({variable}, {name!r})", hasattr(value, name))
            case "getattr", [owner, str(name), *default] if name.isidentifier():
                if default and not self._call_builtin(hasattr, [owner, name], {}):
                    return default[0]
                return self.attribute(owner, name)
            case "IntTensor", [[*numbers]] if all(type(each) is int for each in numbers):
                return HostIntegers(numbers)
        raise Unsupported(f"it calls {function.__name__}")


def _example_of(value: Any) -> Any:
    """An object of the class that the real value has."""
    match value:
        case Symbol(node):
            return node.example
        case Known(known):
            return known
        case HostIntegers(numbers):
            return torch.IntTensor(numbers)
    return list(value) if isinstance(value, OutsideList) else value
