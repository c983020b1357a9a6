"""The globals, class attributes and captured variables that a trainer's functions can read."""

import ast
import collections
import contextlib
import dis
import functools
import sys
import types
from collections.abc import Iterator
from typing import Any

from fasttts._patch import libraries, registry
from fasttts._patch.sites import Replacement

_LOOKS_UP_BY_TEXT = frozenset({"getattr", "vars", "globals", "eval", "__dict__"})


def is_own(value: Any) -> bool:
    """Whether a class or a function is the trainer's or the user's, and not a library's."""
    name = str(getattr(value, "__module__", ""))
    return name == "__main__" or _is_own_module(sys.modules.get(name))


def _is_own_module(module: Any) -> bool:
    names = getattr(module, "__dict__", {})
    if "__path__" in names and not names.get("__file__"):  # It is a namespace package.
        return str(names["__name__"]).partition(".")[0] not in libraries.LIBRARIES
    return names.get("__name__") == "__main__" or not libraries.is_library(names)


class Code:
    """Collects variables from the functions, classes and modules that it is shown."""

    def __init__(self) -> None:
        self._held: dict[int, Any] = {}
        """Holding an object keeps another from taking its id."""
        self._followed: set[Any] = set()
        self._found: collections.deque[tuple[str, Any]] = collections.deque()
        self._modules: list[types.ModuleType] = []
        self._attributes: set[str] = set()
        """Every name that the functions use. It may be an attribute of any of the modules."""

    def identity(self, value: Any) -> int:
        self._held[id(value)] = value
        return id(value)

    def class_of(self, value: Any) -> int:
        """The class of an object that exists already, and whose `__init__` will not run again."""
        kind = type(value)
        if id(kind) not in self._held:
            self._follow_class(kind, "__init__")
        return self.identity(kind)

    def follow(self, value: Any) -> int:
        if self._is_new(id(value)):
            if isinstance(value, type):
                self._follow_class(value)
            elif isinstance(value, types.FunctionType):
                self._follow_function(value)
            elif _is_own_module(value):
                self._modules.append(value)
        return self.identity(value)

    def variables(self) -> Iterator[tuple[str, Any]]:
        """Gives each name and value, with those that are found in the meantime."""
        while True:
            for module in self._modules:
                for name in sorted(self._attributes.intersection(vars(module))):
                    self._add_global(vars(module), name)
            if not self._found:
                return
            while self._found:
                yield self._found.popleft()

    def _is_new(self, key: Any) -> bool:
        is_new = key not in self._followed
        self._followed.add(key)
        return is_new

    def _add_global(self, names: dict[str, Any], name: str) -> None:
        if name not in names or name.startswith("__") or not self._is_new((id(names), name)):
            return
        if not (isinstance(names[name], dict) and name in _tables_in(names.get("__name__"))):
            self._found.append((f"the global {name}", names[name]))

    def _follow_class(self, kind: type, *passed_over: str) -> None:
        for base in filter(is_own, kind.__mro__):
            for name, value in vars(base).items():
                is_pythons = name.startswith(("__", "_abc_")) and type(value) is not type(is_own)
                is_slot = isinstance(value, types.MemberDescriptorType)
                if is_pythons or is_slot or name in passed_over:
                    continue
                if self._is_new((id(base), name)):
                    self._found.append((f"{base.__name__}.{name}", value))

    def _follow_function(self, function: types.FunctionType) -> None:
        """Of a library's function only the closure is read, where a decorator keeps its own."""
        code, names = function.__code__, function.__globals__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                self._found.append((f"{name} in {function.__qualname__}", cell.cell_contents))
        if names.get("__name__") != "__main__" and libraries.is_library(names):
            return
        own = function.__defaults__, function.__kwdefaults__, vars(function)
        self._found.append((f"a default or an attribute of {function.__qualname__}", own))
        used, imported, attributes = _names_in(code)
        self._attributes.update(attributes)
        for name in names if "globals" in used or "eval" in used else used:
            self._add_global(names, name)
        modules = [names.get(name) for name in used]
        for name in imported:
            for full in (name, f"{names.get('__package__')}.{name}".rstrip(".")):
                modules += sys.modules.get(full), sys.modules.get(full.partition(".")[0])
        for module in modules:
            if isinstance(module, types.ModuleType) and _is_own_module(module):
                self.follow(module)
                if not _LOOKS_UP_BY_TEXT.isdisjoint(attributes):
                    for name in vars(module):
                        self._add_global(vars(module), name)


def _tables_in(module: object) -> set[str]:
    """The dictionaries in which a module's spectrogram functions keep their windows and banks.

    A new worker would fill them in the same way, so they are no reason to start one.
    """
    sites = (site for site in vars(registry).values() if isinstance(site, Replacement))
    found = (s for s in sites if s.place.rule == "mel" and s.function.source.module == module)
    return {
        node.value.id
        for site in found
        if not site.is_stopped
        for function in site.function.reached
        for node in function.nodes
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        if isinstance(node.value, ast.Name)
    }


@functools.lru_cache(4096)
def _names_in(code: types.CodeType) -> tuple[list[str], list[str], set[str]]:
    """The globals that some code uses, the modules that it imports, and all of its names."""
    used, imported = [], []
    attributes = {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            imported.append(instruction.argval)
        elif instruction.opname.endswith(("_GLOBAL", "_NAME")):
            used.append(instruction.argval)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            more = _names_in(inner)
            used, imported, attributes = used + more[0], imported + more[1], attributes | more[2]
    return used, imported, attributes
