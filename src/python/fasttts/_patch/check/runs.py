"""Runs a trainer's function on a probe, and records what it does."""

import ast
import dataclasses
import functools
import linecache
import sys
import types
from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from fasttts._patch import libraries
from fasttts._patch.check.settings import Settings
from fasttts._patch.source import Function, Source

Arguments = tuple[Any, ...]
"""A call's arguments in the order of the function's parameters, with the defaults filled in."""


class Unusual(tuple[Any, ...]):
    """A probe that is passed over if the original raises an error, or the candidate declines it."""


class Unsupported(Exception):
    """The trainer's own code must serve this kind of call. The message says why."""

    settings: Settings | None = None


@dataclasses.dataclass(eq=False)
class Operation:
    """One call of a torch function or tensor method."""

    name: str
    """The same for every spelling: "add" for `torch.add`, `x.add_`, `x + y` and `y += x`."""
    function: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    result: Any
    is_in_place: bool
    statement: ast.stmt | None
    """The trainer's statement that was running."""

    @property
    def inputs(self) -> list[Tensor]:
        return tensors_in((self.arguments, self.options))

    def argument(self, index: int, name: str, default: Any = None) -> Any:
        if index < len(self.arguments):
            return self.arguments[index]
        return self.options.get(name, default)


def tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


@dataclasses.dataclass
class Run:
    """One call of the trainer's own function."""

    arguments: Arguments
    result: Any = None
    operations: list[Operation] = dataclasses.field(default_factory=list)
    calls: list[tuple[Function, dict[str, Any]]] = dataclasses.field(default_factory=list)
    """Each of the trainer's functions that ran, with its arguments by name."""
    steps: set[tuple[ast.stmt, ast.stmt | None]] = dataclasses.field(default_factory=set)
    """Each statement that ran, with the one that followed it in its function."""


def observe(function: Callable[..., Any], arguments: Arguments, settings: Settings) -> Run:
    recorder, tracer = _Recorder(Run(arguments), settings), sys.gettrace()
    try:
        with recorder:
            sys.settrace(recorder.on_call)
            recorder.run.result = function(*arguments)
    finally:
        sys.settrace(tracer)
    return recorder.run


_OPERATORS = {"truediv": "div", "true_divide": "div", "floordiv": "floor_divide", "clip": "clamp"}
_OPERATORS |= {"clamp_min": "clamp", "clamp_max": "clamp", "invert": "bitwise_not"}
_BINARY = ("add", "sub", "mul", "div", "truediv", "floordiv", "pow", "matmul", "mod", "and", "or")


def _name_of(function: Any) -> tuple[str, bool]:
    """Returns an operation's name, and whether it writes to its first argument."""
    name = getattr(function, "__name__", "")
    if name == "__get__":
        return function.__self__.__name__, False
    is_in_place = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
    name = name.strip("_").removeprefix("linalg_")
    if name[:1] in ("r", "i") and name[1:] in _BINARY:
        is_in_place, name = name[0] == "i", name[1:]
    return _OPERATORS.get(name, name), is_in_place


class _Recorder(TorchFunctionMode):
    def __init__(self, run: Run, settings: Settings) -> None:
        super().__init__()
        self.run, self._settings = run, settings
        self._running: list[ast.stmt | None] = []

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        result = function(*arguments, **(options or {}))
        name, is_in_place = _name_of(function)
        statement = self._running[-1] if self._running else None
        self.run.operations.append(
            Operation(name, function, arguments, options or {}, result, is_in_place, statement)
        )
        return result

    def on_call(self, frame: types.FrameType, *_: object) -> Any:
        code = frame.f_code
        if code.co_name.startswith("<") or libraries.is_library(frame.f_globals):
            return None
        function = _function_at(frame.f_globals["__name__"], code.co_filename, code.co_firstlineno)
        self.run.calls.append((function, dict(frame.f_locals)))
        self._settings.note(function, frame, self.run.arguments)
        statements, running = _statements_by_line(function), self._running
        running.append(None)

        def on_event(frame: types.FrameType, event: str, _: object) -> Any:
            previous, current = running[-1], statements.get(frame.f_lineno)
            if event == "return":
                current = None
                running.pop()
            elif current is None or current is previous:
                return on_event
            else:
                running[-1] = current
            if previous is not None:
                self.run.steps.add((previous, current))
            return on_event

        return on_event


texts: dict[str, bytes] = {}
"""The text of each edited file as it was imported, since a user may change the file afterward."""


@functools.lru_cache(64)
def _source(module: str, path: str, text: bytes) -> Source:
    return Source(module, path, text)


def _function_at(module: str, path: str, line: int) -> Function:
    text = texts.get(path) or "".join(linecache.getlines(path)).encode()
    for function in _source(module, path, text).functions:
        if function.lines.start == line:
            return function
    raise Unsupported(f"it calls a function whose source is not at {path}:{line}")


@functools.lru_cache(256)
def _statements_by_line(function: Function) -> dict[int, ast.stmt]:
    """The innermost statement on each line. A one-line `if` keeps its line for itself."""
    found: dict[int, ast.stmt] = {}
    for node in function.nodes:  # A statement comes before those within it.
        if isinstance(node, ast.stmt):
            for line in range(node.lineno, (node.end_lineno or node.lineno) + 1):
                if line not in found or found[line].lineno != line:
                    found[line] = node
    return found
