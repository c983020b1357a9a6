"""Finds the source of a function that a trace calls, and binds its arguments."""

import builtins
import dataclasses
import inspect
import sys
import types
from typing import Any

from fasttts._patch import libraries
from fasttts._patch.check import runs
from fasttts._patch.check.runs import Unsupported
from fasttts._patch.fusion.guards import Guards
from fasttts._patch.source import Function, Source

edited: dict[str, Source] = {}
"""The source of each edited file by its path. Its tree has the rules' edits."""


@dataclasses.dataclass
class Callee:
    source: Function
    namespace: dict[str, Any]
    function: types.FunctionType | None = None
    """TorchScript has none."""

    def variable(self, name: str, guards: Guards) -> Any:
        """What stands for a name that is not local."""
        code = self.function and self.function.__code__
        if self.function and code and name in code.co_freevars:
            cell = (self.function.__closure__ or ())[code.co_freevars.index(name)]
            return guards.read(f"{guards.name_of(cell)}.cell_contents", cell.cell_contents)
        if code and name in code.co_varnames:
            raise Unsupported(f"it reads `{name}` before it is set")
        if name == "NotImplemented":
            return NotImplemented
        namespace = self.namespace if name in self.namespace else vars(builtins)
        return guards.read(f"{guards.name_of(namespace)}[{name!r}]", namespace[name])

    def bind(self, args: list[Any], options: dict[str, Any], guards: Guards) -> dict[str, Any]:
        if self.function is None:
            return dict(zip(self.source.parameters, args, strict=False)) | options
        signature = inspect.signature(self.function, follow_wrapped=False)
        bound = signature.bind(*args, **options)
        given = set(bound.arguments)
        bound.apply_defaults()
        for name, parameter in signature.parameters.items():
            if name not in given and parameter.default is not parameter.empty:
                default = parameter.default
                bound.arguments[name] = guards.read(guards.name_of(default), default)
        return dict(bound.arguments)


def callee_of(function: Any) -> Callee:
    """The trainer's functions are followed, and of the libraries' only PyTorch's modules."""
    if type(function).__name__ == "ScriptFunction":
        return _scripted(function.qualified_name)
    name = getattr(function, "__qualname__", type(function).__name__)
    if not isinstance(function, types.FunctionType):
        raise Unsupported(f"it calls {name}")
    namespace, code = function.__globals__, function.__code__
    module, path, line = namespace.get("__name__", ""), code.co_filename, code.co_firstlineno
    if libraries.is_library(namespace) and not module.startswith("torch.nn.modules."):
        raise Unsupported(f"it calls {name}")
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE):
        raise Unsupported(f"it calls {name}, which is a generator")
    if code.co_name == "<lambda>":
        return Callee(runs.lambda_at(module, path, line), namespace, function)
    for each in _source_of(module, path).functions:
        if each.lines.start == line and each.name.rpartition(".")[2] == code.co_name:
            return Callee(each, namespace, function)
    raise Unsupported(f"it calls {name}, whose source is not at {path}:{line}")


def _source_of(module: str, path: str) -> Source:
    return edited.get(path) or runs.source_of(module, path)


def _scripted(qualified: str) -> Callee:
    parts = [each for each in qualified.split(".")[1:] if not each.startswith("___torch_mangle")]
    module = sys.modules.get(".".join(parts[:-1]) or "__main__")
    if module is not None and not libraries.is_library(vars(module)):
        source = runs.source_of(module.__name__, module.__file__ or "")
        if len(found := [each for each in source.functions if each.name == parts[-1]]) == 1:
            return Callee(found[0], vars(module))
    raise Unsupported(f"it calls {parts[-1]}, whose source was not found")
