"""Runs a trainer's function on a probe, and records what it does."""

import ast
import contextlib
import dataclasses
import functools
import linecache
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from fasttts._patch import libraries
from fasttts._patch.check import choices, effects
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
    sides: choices.Sides = dataclasses.field(default_factory=dict)
    state: tuple[str, ...] = ()
    """The attributes that it may have written to. Their values vary as its arguments' do."""


def observe(function: Callable[..., Any], arguments: Arguments, settings: Settings) -> Run:
    recorder, tracer = _Recorder(Run(tuple(arguments)), settings), sys.gettrace()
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
        self._is_paused = False

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        result = function(*arguments, **(options or {}))
        if self._is_paused:
            return result
        name, is_in_place = _name_of(function)
        statement = self._running[-1] if self._running else None
        self.run.operations.append(
            Operation(name, function, arguments, options or {}, result, is_in_place, statement)
        )
        return result

    def on_call(self, frame: types.FrameType, *_: object) -> Any:
        code = frame.f_code
        if libraries.is_library(frame.f_globals) or self._is_inline(code):
            return None
        is_lambda, given = code.co_name == "<lambda>", dict(frame.f_locals)
        find = lambda_at if is_lambda else _function_at
        function = find(frame.f_globals["__name__"], code.co_filename, code.co_firstlineno)
        with self._paused():
            reason = self._settings.note(function, frame, self.run.arguments)
        if reason := reason or self._why_not_run(function, code, given):
            raise Unsupported(reason)
        self.run.calls.append((function, given))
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
                with self._paused():
                    choices.note(self.run.sides, function, current, frame)
            if previous is not None:
                self.run.steps.add((previous, current))
            return on_event

        return on_event

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False

    def _is_inline(self, code: types.CodeType) -> bool:
        """Whether it is a comprehension or a lambda that is audited with the function around it."""
        if code.co_name != "<lambda>":
            return code.co_name.startswith("<")
        around = (each for each, _ in self.run.calls if each.source.path == code.co_filename)
        return any(code.co_firstlineno in each.lines and each.name != "<lambda>" for each in around)

    def _why_not_run(self, function: Function, code: types.CodeType, given: dict[str, Any]) -> str:
        """A check must not add to a counter, even in a helper that only the trace has found."""
        if self.run.calls:
            # A nested function may fill what the function around it has made.
            return "" if code.co_freevars else effects.outside_write_in(function, frozenset())
        # Every function that one factory makes has the same site, and so would share this check.
        for name in code.co_freevars:
            if name != "__class__" and not isinstance(given.get(name), types.ModuleType):
                return f"it reads `{name}` from the function around it, and that may change"
        shared = frozenset(name for name, value in given.items() if _is_shared(value))
        return effects.outside_write_in(function, shared)


def _is_shared(argument: Any) -> bool:
    """Whether it is an object of the caller's, for which a probe has no stand-in."""
    is_object = isinstance(argument, dict | list | set) or hasattr(argument, "__dict__")
    return is_object and not (isinstance(argument, nn.Module) or tensors_in(argument))


texts: dict[str, bytes] = {}
"""The text of each edited file as it was imported, since a user may change the file afterward."""


@functools.lru_cache(64)
def _source(module: str, path: str, text: bytes) -> Source:
    return Source(module, path, text)


def source_of(module: str, path: str) -> Source:
    return _source(module, path, texts.get(path) or "".join(linecache.getlines(path)).encode())


def _function_at(module: str, path: str, line: int) -> Function:
    for function in source_of(module, path).functions:
        if function.lines.start == line:
            return function
    raise Unsupported(f"it calls a function whose source is not at {path}:{line}")


def lambda_at(module: str, path: str, line: int) -> Function:
    if len(found := _lambdas_in(source_of(module, path), line)) != 1:
        raise Unsupported(f"it calls a lambda that cannot be told from others at {path}:{line}")
    return found[0]


@functools.lru_cache(64)
def _lambdas_in(source: Source, line: int) -> list[Function]:
    """Each lambda that starts on a line, as a function of one statement."""
    found = []
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Lambda) and node.lineno == line:
            made: Any = ast.copy_location(ast.parse("def _(): pass").body[0], node)
            made.args, made.body = node.args, [ast.copy_location(ast.Return(node.body), node)]
            found.append(Function(source, made, "<lambda>", None))
    return found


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
