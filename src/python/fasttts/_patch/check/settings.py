"""The attributes and globals on which a check's outcome rests.

A function may read a setting that the trainer changes later, such as a temperature that is
annealed. Each call compares those settings with what they were, and a change gets a new check.
"""

import ast
import functools
import operator
import random
import types
import weakref
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from typing import Any

from torch import Generator, Tensor, nn

from fasttts._patch import libraries
from fasttts._patch.source import Function

_PLAIN = frozenset({type(None), bool, int, float, str})
_MISSING = object()
_FIXED = "torch", "numpy", "math", "librosa"
_MAX_ENTRIES = 256
"""A larger dictionary holds data, and would take too long to compare on every call."""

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
    if kind.__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        return _value_of(value.item())
    return value if kind.__module__ == "torch" and not isinstance(value, Tensor) else kind


def _setting_of(value: Any) -> Hashable:
    """As `_value_of`, with the numbers within a dictionary, an object or a closure.

    A path ends at one of those if the function gives it another name, or computes the key.
    """
    kind: type = type(value)
    if kind in _PLAIN or isinstance(value, Tensor | nn.Module | types.ModuleType | list | tuple):
        return _value_of(value)
    if isinstance(value, type) and value.__module__.partition(".")[0] in libraries.LIBRARIES:
        return value
    if kind is types.BuiltinMethodType and isinstance(value.__self__, dict):
        value = value.__self__
    value = value.__func__ if kind is types.MethodType else value
    return (
        frozenset({_value_of(value), *found}) if (found := _numbers_in(value)) else _value_of(value)
    )


def _numbers_in(value: Any, depth: int = 3) -> list[Hashable]:
    entries: Any = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    if isinstance(value, types.FunctionType):
        is_own = value.__closure__ and not libraries.is_library(value.__globals__)
        entries = dict(enumerate(map(_contents_of, value.__closure__))) if is_own else {}  # type: ignore[arg-type]
    found: list[Hashable] = []
    for key, each in entries.items() if len(entries) <= _MAX_ENTRIES else ():
        if type(each) in _PLAIN:
            found += [] if str(key).startswith("__") else [(key, each)]
        elif depth > 1 and not (callable(each) or isinstance(each, Tensor | types.ModuleType)):
            found += [(key, inner) for inner in _numbers_in(each, depth - 1)]
    return found


def _contents_of(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return None


def _follow(value: Any, steps: Steps) -> Any:
    try:
        for step, key in steps:
            value = step(value, key)
    except (AttributeError, LookupError, TypeError):
        return _MISSING
    return value


def _has_state(value: Any) -> bool:
    """Whether it gives another answer each time: an iterator, a random generator or a clock."""
    if isinstance(value, types.BuiltinFunctionType):
        return value.__module__ == "time"
    is_numpys = type(value).__name__ in ("Generator", "RandomState")
    return is_numpys or isinstance(value, Iterator | random.Random | Generator)


class Settings:
    def __init__(self, arguments: tuple[Any, ...]) -> None:
        modules = (each for each in arguments if isinstance(each, nn.Module))
        self._modules = [weakref.ref(_identity_of(each)) for each in modules]
        self._paths: dict[tuple[int, Steps], Any] = {}
        """For each path, its root. That of an argument is None, and its key is the position."""
        self._values: list[Hashable] = []

    def note(self, function: Function, frame: types.FrameType, arguments: tuple[Any, ...]) -> str:
        """Adds whatever this call of a function reads from its globals and its parameters.

        Returns the reason why one of those cannot be compared on later calls, or "".
        """
        given, code = frame.f_locals, frame.f_code
        for name, steps in _paths_in(function):
            if name in given:
                root = given[name]
                if isinstance(root, Tensor):
                    continue
                is_options = isinstance(root, dict) and any(root is each for each in arguments)
                if steps or is_options:
                    self._add(root, steps, arguments)
            elif name in frame.f_globals and name not in code.co_varnames + code.co_cellvars:
                root = frame.f_globals[name]
                if str(getattr(root, "__name__", None)).partition(".")[0] in _FIXED:
                    continue
                self._add(frame.f_globals, ((operator.getitem, name), *steps), arguments)
            else:
                continue
            for value in (_follow(root, steps[:-1]), _follow(root, steps)):
                is_given = name in given and value is root and isinstance(value, Iterator)
                if _has_state(value) and not is_given:
                    return f"{function.name} uses `{name}`, whose state changes with each call"
        return ""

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

    def ignore(self, names: Collection[str], arguments: tuple[Any, ...]) -> None:
        """Drops the attributes with these names, which the function writes before it reads."""
        for index, steps in list(self._paths):
            if any(step is getattr and key in names for step, key in steps):
                del self._paths[index, steps]
        self.remember(arguments)

    def has_numbers(self) -> bool:
        """Whether any setting is a number, a flag or a text, and not a function or a cache."""
        return any(type(value) in _PLAIN or type(value) is frozenset for value in self._values)

    def has_arrays(self, arguments: tuple[Any, ...]) -> bool:
        """Whether any setting is a tensor or an array, whose values are not compared."""
        values = self._found(arguments)
        return any(isinstance(x, Tensor) or type(x).__name__ == "ndarray" for x in values)

    def hold(self, arguments: tuple[Any, ...]) -> bool:
        for module in self._modules:
            if module() is None:  # Another module has the same id.
                return False
        return self._read(arguments) == self._values

    def _read(self, arguments: tuple[Any, ...]) -> list[Hashable]:
        return [_setting_of(value) for value in self._found(arguments)]

    def _found(self, arguments: tuple[Any, ...]) -> list[Any]:
        return [
            _follow(arguments[index] if root is None else root, steps)
            for (index, steps), root in self._paths.items()
        ]


@functools.lru_cache(256)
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
        case ast.Call(ast.Attribute(owner, "getenv"), [ast.Constant(value=key), *_]):
            return ast.Attribute(owner, "environ", ast.Load()), (operator.getitem, key)
        case ast.Call(ast.Name("getattr" | "hasattr"), [owner, ast.Constant(value=name), *_]):
            return owner, (getattr, name)
    return None
