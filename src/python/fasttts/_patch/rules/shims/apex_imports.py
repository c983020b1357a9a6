"""Gives the stand-ins for Apex to code that cannot run without it, and to no other.

A training script imports Apex itself, after its call of `patch`, so no edit can reach that import.
"""

import ast
import dis
import importlib.abc
import importlib.machinery
import importlib.util
import linecache
import sys
import types
from typing import Any

from torch import nn

from fasttts._patch import libraries, report
from fasttts._patch.rules.shims import apex

_MEMBERS: dict[str, dict[str, object]] = {
    "apex.amp": {n: getattr(apex, n) for n in ("initialize", "scale_loss", "master_params")},
    "apex.parallel": {"DistributedDataParallel": nn.parallel.DistributedDataParallel},
}
_NAMES = "apex", *_MEMBERS


class _Lent(types.ModuleType):
    """It leaves `sys.modules` once its importer has used it, so that a later probe finds none."""

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_"):
            _withdraw()
        return super().__getattribute__(name)


def _withdraw() -> None:
    for name in _NAMES:
        if type(sys.modules.get(name)) is _Lent:
            del sys.modules[name]


def _module(name: str, kind: type[types.ModuleType]) -> types.ModuleType:
    module = kind(name)
    module.__spec__ = importlib.machinery.ModuleSpec(name, finder, is_package=name == "apex")
    vars(module).update(_MEMBERS.get(name, {"__path__": []}))
    return module


def _report(name: str) -> None:
    report.add([report.Place(name, "shims", "", 0, "it is not installed, so PyTorch's own serves")])


def supply() -> None:
    """Supplies each missing module to every importer, for a trainer that is known to need it."""
    _withdraw()
    for name in _NAMES:
        if name not in sys.modules and importlib.util.find_spec(name) is None:
            sys.modules[name] = _module(name, types.ModuleType)
            if name != "apex":
                setattr(sys.modules["apex"], name.removeprefix("apex."), sys.modules[name])
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if name in _MEMBERS and spec and spec.loader is finder:
            _report(name)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """It is the last finder, so it is asked only for what is not installed."""

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name not in _NAMES:
            return None
        frame: Any = sys._getframe(1)
        while frame.f_back and (
            frame.f_code.co_filename.startswith("<frozen importlib._bootstrap")
            or frame.f_code.co_name == "find_spec"
        ):
            frame = frame.f_back
        if not _needs_it(frame):
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=name == "apex")

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        return _module(spec.name, _Lent)

    def exec_module(self, module: types.ModuleType) -> None:
        if module.__name__ in _MEMBERS:
            _report(module.__name__)
        else:  # After a bare `import apex`, the real package has these too.
            members = {name: _module(name, _Lent) for name in _MEMBERS}
            vars(module).update({name.removeprefix("apex."): m for name, m in members.items()})
            for name in _MEMBERS:
                _report(name)


finder = _Finder()


def _needs_it(frame: types.FrameType) -> bool:
    """Whether the frame is the user's, and is at an `import` that has nothing to fall back on."""
    code, space = frame.f_code, frame.f_globals
    if dis.opname[code.co_code[frame.f_lasti]] != "IMPORT_NAME":
        return False
    if "__file__" in space and space.get("__name__") != "__main__" and libraries.is_library(space):
        return False
    lines = linecache.getlines(code.co_filename, space)
    if not lines:  # It was typed or given to `python -c`, and any handler may be for the import.
        handlers = "PUSH_EXC_INFO", "SETUP_FINALLY", "SETUP_WITH"
        return not any(each.opname in handlers for each in dis.get_instructions(code))
    return not any(_guards(node, frame.f_lineno) for node in ast.walk(ast.parse("".join(lines))))


def _guards(node: ast.AST, line: int) -> bool:
    if isinstance(node, ast.Try):
        # A handler that only raises an error, to ask for Apex, is no fallback.
        falls_back = any(not isinstance(each.body[-1], ast.Raise) for each in node.handlers)
    elif isinstance(node, ast.With):
        falls_back = any("suppress" in ast.unparse(each) for each in node.items)
    else:
        return False
    return falls_back and node.body[0].lineno <= line <= (node.body[-1].end_lineno or line)
