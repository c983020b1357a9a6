"""Finds the Python values that a network's code can read.

It starts from each `forward`, and follows the names in the code through attributes, globals,
closures and containers. A name counts wherever it is found, so the result errs on the side of more.
"""

import dataclasses
import enum
import functools
import inspect
import operator
import os
import re
import types
from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor, nn

from fasttts._patch import libraries
from fasttts._patch.graphs import derived

PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes})
TABLES = "_parameters", "_buffers", "_modules"
HOOKS = "_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"
_INTERNAL = frozenset(vars(nn.Module()))
_IMPLICIT = frozenset({"forward", "backward", "__call__", "__getattr__", "__getitem__"})
_CONSTANT_CLASSES = "torch", "fasttts", "builtins", "numpy", "logging"
"""No member of a class from these packages changes a network's results from call to call."""
_MAX_ENTRIES = 256
"""Of a larger dictionary only the named entries are followed, and of a list only the first."""


@dataclasses.dataclass
class Entry:
    """`read(holder, key)` gave `value`."""

    read: Callable[[Any, Any], Any]
    holder: Any
    key: Any
    value: Any
    path: str


class Kind(enum.Enum):
    NAMESPACE = enum.auto()
    DICTIONARY = enum.auto()
    """The network itself may add entries, as it would to a cache."""
    FIXED = enum.auto()


@dataclasses.dataclass
class Container:
    """Something that entries may be added to. In a namespace, unnamed ones do not matter."""

    holder: Any
    path: str
    kind: Kind


class Reach:
    def __init__(self, module: nn.Module) -> None:
        self.names: set[Any] = set(_IMPLICIT)
        self._prefixes: set[str] = set()
        """These are the texts in code that calls `getattr`, which may go on to make a name."""
        count = -1
        while count != len(self.names) + len(self._prefixes):
            count = len(self.names) + len(self._prefixes)
            self.entries: list[Entry] = []
            self.containers: list[Container] = []
            self._seen: set[int] = set()
            self._waiting: list[tuple[Any, str]] = [(module, "self")]
            for value, path in self._waiting:
                if id(value) not in self._seen:
                    self._seen.add(id(value))
                    self._visit(value, path)

    def _visit(self, value: Any, path: str) -> None:
        if isinstance(value, nn.Module):
            self._module(value, path)
        elif isinstance(value, types.FunctionType):
            self._function(value)
        elif isinstance(value, types.ModuleType):
            self._namespace(value)
        elif isinstance(value, type):
            self._class(value)
        elif isinstance(value, types.MethodType):
            self._waiting += [(value.__func__, path), (value.__self__, path)]
        elif isinstance(value, functools.partial):
            self._waiting += [(each, path) for each in (value.func, value.args, value.keywords)]
        elif value is os.environ:
            variables = vars(value)["_data"]
            self._entries(variables, variables, "os.environ[{}]", Kind.FIXED)
        elif not isinstance(value, Tensor) and _package_of(type(value)) != "fasttts":
            self._object(value, path)

    def _module(self, module: nn.Module, path: str) -> None:
        members, left_out = vars(module), _INTERNAL | derived.names_in(module)
        path = _escaped(path)
        is_torchs = _package_of(type(module)) in ("torch", "fasttts")
        self.names.update(name for name in members if name.startswith((*self._prefixes,)))
        names = (name for name in members if name in self.names or (is_torchs and name[0] != "_"))
        self._entries(members, [name for name in names if name not in left_out], path + ".{}")
        for table in TABLES:
            self._entries(members[table], members[table], path + ".{}", Kind.FIXED)
        for table in HOOKS:
            self.containers.append(Container(members[table], f"the hooks of {path}", Kind.FIXED))
        self._waiting.append((type(module), ""))

    def _function(self, function: types.FunctionType) -> None:
        self._waiting.append((getattr(function, "__wrapped__", None), ""))
        if libraries.is_library(function.__globals__) and function.__module__ != "__main__":
            return
        names = set(_names_in(function.__code__))
        self.names |= names | ({"environ"} if "getenv" in names else set())
        if "getattr" in names:
            texts = (re.split("[%{]", x)[0] for x in function.__code__.co_consts if type(x) is str)
            self._prefixes.update(filter(str.isidentifier, texts))
        prefix = f"{function.__module__}."
        self._entries(function.__globals__, names & function.__globals__.keys(), prefix + "{}")
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            self._attribute(cell, "cell_contents", f"{name} in {function.__qualname__}")
        title = prefix + function.__qualname__
        self._waiting += [(function.__defaults__, title), (function.__kwdefaults__, title)]
        self._entries(vars(function), self.names & vars(function).keys(), title + ".{}")

    def _namespace(self, module: types.ModuleType) -> None:
        if module.__name__.partition(".")[0] not in ("fasttts", "sys"):
            members = vars(module)
            self._entries(members, self.names & members.keys(), module.__name__ + ".{}")

    def _class(self, kind: type) -> None:
        """A library's property may read a value that changes, as Lightning's `global_step` does."""
        for base in kind.__mro__:
            if _package_of(base) in _CONSTANT_CLASSES:
                continue
            for name in self.names & vars(base).keys():
                member = vars(base)[name]
                self._add(
                    Entry(operator.getitem, vars(base), name, member, f"{base.__name__}.{name}")
                )
                inner = getattr(member, "fget", None) or getattr(member, "__func__", member)
                if isinstance(inner, types.FunctionType):
                    self.names.update(_names_in(inner.__code__))
                    self._waiting.append((inner, ""))

    def _object(self, value: Any, path: str) -> None:
        if isinstance(value, dict):
            keys = value if len(value) <= _MAX_ENTRIES else self.names & value.keys()
            self._entries(value, keys, _escaped(path) + "[{!r}]", Kind.DICTIONARY)
        elif isinstance(value, list):
            indices = range(min(len(value), _MAX_ENTRIES))
            self._entries(value, indices, _escaped(path) + "[{}]", Kind.FIXED)
        elif isinstance(value, tuple):
            self._waiting += [(each, path) for each in value[:_MAX_ENTRIES]]
        members = getattr(value, "__dict__", None)
        if type(members) is dict:
            self._waiting.append((members.get("__wrapped__"), path))
            self._entries(members, self.names & members.keys(), _escaped(path) + ".{}")
        for name in self.names if hasattr(type(value), "__slots__") else ():
            if inspect.ismemberdescriptor(getattr(type(value), name, None)):
                self._attribute(value, name, f"{path}.{name}")
        self._waiting.append((type(value), ""))

    def _entries(self, holder: Any, keys: Any, path: str, kind: Kind = Kind.NAMESPACE) -> None:
        self.containers.append(Container(holder, path, kind))
        for key in list(keys):
            self._add(Entry(operator.getitem, holder, key, holder[key], path.format(key)))

    def _attribute(self, owner: Any, name: str, path: str) -> None:
        try:
            self._add(Entry(getattr, owner, name, getattr(owner, name), path))
        except (AttributeError, ValueError):  # It has no value yet.
            return

    def _add(self, entry: Entry) -> None:
        self.entries.append(entry)
        if type(entry.value) not in PLAIN:
            self._waiting.append((entry.value, entry.path))
        elif type(entry.value) is str and "getattr" in self.names:
            self.names.add(entry.value)


def _names_in(code: types.CodeType) -> Iterator[str]:
    """Texts count too, since they may be keys or the arguments of `getattr`."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)
        else:
            parts = constant if isinstance(constant, tuple) else (constant,)
            yield from (each for each in parts if isinstance(each, str))


def _package_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _escaped(path: str) -> str:
    return path.replace("{", "{{").replace("}", "}}")
