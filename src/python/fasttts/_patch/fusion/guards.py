"""Everything that a trace has read, as code that tells whether a later call would read the same.

Modules are found by their path and known by their class, so equal layers share one program.
"""

import types
from typing import Any

import torch
from torch import Tensor, nn

from fasttts._checks import REAL
from fasttts._patch.check.runs import Unsupported
from fasttts._patch.fusion.graph import Graph, Variable
from fasttts._patch.fusion.values import Bound, HostIntegers, Known, OutsideList, Symbol, is_plain

_BY_IDENTITY = types.ModuleType, types.FunctionType, types.BuiltinFunctionType, type
_OWNERS = types.ModuleType, types.NoneType
"""A built-in function of any other owner is a method, and a new object each time it is read."""
_MAX_ENTRIES = 1024


class Guards:
    def __init__(self, graph: Graph) -> None:
        self.lines: list[str] = []
        """These statements bind the variables, or return `MISMATCH`."""
        self.sizes: dict[str, None] = {}
        """These are conditions on the arguments' sizes."""
        self.constants: dict[str, Any] = {}
        self._graph = graph
        self._names: dict[int, str] = {}
        self._values: dict[str, Any] = {}

    def name_of(self, constant: Any) -> str:
        name = self._names.setdefault(id(constant), f"c{len(self._names)}")
        self.constants[name] = constant
        return name

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return MISMATCH")

    def read(self, expression: str, value: Any, example: Any = None) -> Any:
        """Returns what stands for the value, and requires later calls to find one like it.

        An argument comes with an `example`, and its tensors may have other sizes in later calls.
        """
        if expression not in self._values:
            self._values[expression] = self._read(expression, value, example)
        return self._values[expression]

    def _read(self, expression: str, value: Any, example: Any) -> Any:
        if value is None or isinstance(value, bool):
            self.require(f"({expression}) is {value}")
            return value
        if isinstance(value, types.BuiltinMethodType) and not isinstance(value.__self__, _OWNERS):
            raise Unsupported(f"it calls {value.__qualname__}")
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        if isinstance(value, _BY_IDENTITY) or type(value).__name__ == "ScriptFunction":
            self.require(f"{name} is {self.name_of(value)}")
            return Known(value, name)
        self.require(f"type({name}) is {self.name_of(type(value))}")
        if is_plain(value):
            self.require(f"{name} == {self.name_of(value)}")
            return tuple(value) if isinstance(value, tuple) else value
        if isinstance(value, Tensor):
            return self._tensor(name, value, example)
        if isinstance(value, types.MethodType):
            function = self.read(f"{name}.__func__", value.__func__)
            return Bound(function, self.read(f"{name}.__self__", value.__self__))
        if type(value) in (list, tuple) and len(value) <= _MAX_ENTRIES:
            self.require(f"len({name}) == {len(value)}")
            entries = [
                self.read(f"{name}[{index}]", each, None if example is None else example[index])
                for index, each in enumerate(value)
            ]
            return OutsideList(entries) if type(value) is list else tuple(entries)
        return Known(value, name)

    def _tensor(self, name: str, value: Tensor, example: Tensor | None) -> Any:
        self.require(f"{name}.dtype is {self.name_of(value.dtype)}")
        self.require(f"{name}.device == {self.name_of(value.device)}")
        if type(value) not in (Tensor, nn.Parameter) or value.layout is not torch.strided:
            raise Unsupported(f"it uses a {type(value).__name__} of layout {value.layout}")
        if value.is_complex() or (value.is_floating_point() and value.dtype not in REAL):
            raise Unsupported(f"it uses {value.dtype}")
        if example is not None:
            # Which axes have one element decides how tensors are broadcast.
            tests = (f"s[{i}] {'==' if n == 1 else '!='} 1" for i, n in enumerate(value.shape))
            self.sizes[" and ".join([f"len(s := {name}.shape) == {value.dim()}", *tests])] = None
            return Symbol(self._graph.add("argument", None, Variable(name), example=example))
        if value.dtype is torch.int32 and value.is_cpu and value.shape == (1,):
            self.require(f"{name} is {self.name_of(value)} and {name}._version == {value._version}")
            return HostIntegers(value.tolist())
        self.require(f"{name}.shape == {self.name_of(value.shape)}")
        return Symbol(self._graph.add("parameter", None, Variable(name), example=value))
