"""The attributes and globals on which a check's outcome rests.

A function may read a setting that the trainer changes later, such as a temperature that is
annealed. Each call compares those settings with what they were, and a change gets a new check.
"""

import ast
import operator
import types
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from torch import Tensor, nn

from fasttts._patch.source import Function

_PLAIN = frozenset({type(None), bool, int, float, str})
_MISSING = object()

Steps = tuple[tuple[Callable[[Any, Any], Any], Any], ...]
"""The way from an object to a setting: `getattr` or `operator.getitem`, each with its key."""


def kind_of(argument: Any) -> Hashable:
    if isinstance(argument, Tensor):
        return argument.dtype, argument.device, argument.dim()
    if isinstance(argument, nn.Module):
        return id(_identity_of(argument))
    return _value_of(argument)


def modules_in(arguments: tuple[Any, ...]) -> Hashable:
    return tuple(kind_of(each) for each in arguments if isinstance(each, nn.Module))


def _identity_of(module: nn.Module) -> object:
    """`DataParallel` copies a module in every step, and the copies share this dictionary."""
    return module._forward_hooks


def _value_of(value: Any) -> Hashable:
    """The part of a value that must not change. For most objects that is only the type."""
    kind: type = type(value)
    if kind in _PLAIN or kind is types.FunctionType:
        return value  # type: ignore[no-any-return]
    if isinstance(value, nn.Module):
        hooks = bool(value._forward_hooks or value._forward_pre_hooks)
        return kind, value.training, hooks
    if isinstance(value, list | tuple):
        return tuple([_value_of(each) for each in value])
    if kind.__module__ == "numpy" and value.ndim == 0:
        return _value_of(value.item())
    return value if kind.__module__ == "torch" and not isinstance(value, Tensor) else kind


class Settings:
    def __init__(self, arguments: tuple[Any, ...]) -> None:
        modules = (each for each in arguments if isinstance(each, nn.Module))
        self._modules = [weakref.ref(_identity_of(each)) for each in modules]
        self._paths: dict[tuple[int, Steps], Any] = {}
        """For each path, its root. That of an argument is None, and its key is the position."""
        self._values: list[Hashable] = []

    def note(self, function: Function, frame: types.FrameType, arguments: tuple[Any, ...]) -> None:
        """Adds whatever this call of a function reads from its globals and its parameters."""
        given, code = frame.f_locals, frame.f_code
        for name, steps in _paths_in(function):
            if name in given:
                if not isinstance(given[name], Tensor) and steps:
                    self._add(given[name], steps, arguments)
            elif name in frame.f_globals and name not in code.co_varnames + code.co_cellvars:
                package = getattr(frame.f_globals[name], "__name__", None)
                if str(package).partition(".")[0] not in ("torch", "numpy", "math", "librosa"):
                    self._add(frame.f_globals, ((operator.getitem, name), *steps), arguments)

    def _add(self, root: Any, steps: Steps, arguments: tuple[Any, ...]) -> None:
        for index, argument in enumerate(arguments):
            members = argument.named_modules() if isinstance(argument, nn.Module) else ()
            for name, member in (("", argument), *members):
                if member is root:
                    inner = tuple((getattr, part) for part in name.split(".") if part)
                    self._paths[index, inner + steps] = None
                    return
        self._paths[id(root), steps] = root

    def remember(self, arguments: tuple[Any, ...]) -> None:
        self._values = self._read(arguments)

    def has_numbers(self) -> bool:
        """Whether any setting is a number, a flag or a text, and not a function or a cache."""
        return any(type(value) in _PLAIN for value in self._values)

    def hold(self, arguments: tuple[Any, ...]) -> bool:
        for module in self._modules:
            if module() is None:  # Another module has the same id.
                return False
        return self._read(arguments) == self._values

    def _read(self, arguments: tuple[Any, ...]) -> list[Hashable]:
        values = []
        for (index, steps), root in self._paths.items():
            value = arguments[index] if root is None else root
            try:
                for step, key in steps:
                    value = step(value, key)
            except (AttributeError, LookupError, TypeError):
                value = _MISSING
            values.append(_value_of(value))
        return values


def _paths_in(function: Function) -> Mapping[tuple[str, Steps], None]:
    """Every longest expression such as `self.drop.p` or `CONFIG["floor"]`, from its first name."""
    paths: dict[tuple[str, Steps], None] = {}
    inner: set[ast.AST] = set()
    for node in function.nodes:  # A node comes before those within it.
        steps: list[Any] = []
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            continue
        while node not in inner and (found := _last_step(node)):
            inner.add(node)
            node, step = found
            steps.insert(0, step)
        if isinstance(node, ast.Name) and node not in inner:
            inner.add(node)
            paths[node.id, tuple(steps)] = None
    return paths


def _last_step(node: ast.AST) -> tuple[ast.AST, tuple[Any, Any]] | None:
    match node:
        case ast.Attribute(value=owner, attr=name):
            return owner, (getattr, name)
        case ast.Subscript(value=owner, slice=ast.Constant(value=key)):
            return owner, (operator.getitem, key)
        case ast.Call(ast.Attribute(owner, "get"), [ast.Constant(value=key), *_]):
            return owner, (operator.getitem, key)
        case ast.Call(ast.Name("getattr" | "hasattr"), [owner, ast.Constant(value=name), *_]):
            return owner, (getattr, name)
    return None
