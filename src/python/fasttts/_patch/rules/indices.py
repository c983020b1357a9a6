"""Loops over a batch that slice each item by its own length or offset, and so read each of them.

The loop takes them from a copy on the host. A scalar there has the same value and type, so this is
safe wherever the scalar only ever becomes a bound or a number.
"""

import ast
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from fasttts._patch.compiling import is_compiling
from fasttts._patch.edits import Edits, Rule
from fasttts._patch.rules.uploads import OUTSIDE_A_STEP
from fasttts._patch.sites import Site
from fasttts._patch.source import Function

_COPIES = "_fasttts_copies"
_INTEGERS = torch.int16, torch.int32, torch.int64
_ON_SCALARS = {"clamp", "clamp_min", "clamp_max", "long", "int"}
_GATHERS = {"torch.LongTensor", "torch.IntTensor"}


class Indices(Site):
    effect = "reads the lengths and offsets of its loop all at once"

    def on_host(self, vector: Any, copies: dict[Any, tuple[Any, Any]]) -> Any:
        """`copies` lasts for one run of the loop. A vector that was written to is read again."""
        if is_compiling():
            return vector
        is_plain = type(vector) is Tensor and not vector.is_inference()
        key = id(vector), is_plain and vector._version
        if key not in copies:
            copies[key] = vector, vector
            if not (is_plain and vector.dim() == 1 and vector.dtype in _INTEGERS):
                self.decline("its loop indexes something other than a vector of integers")
            elif self.is_on():
                copies[key] = vector, vector.cpu()
        return copies[key][1]


class _Flow:
    """Follows a scalar through a function, to see that its device makes no difference."""

    def __init__(self, function: Function, loop: ast.For) -> None:
        self._function, self._loop = function, loop
        self._seen: set[str] = set()

    def becomes_a_number(self, node: ast.AST) -> bool:
        parents = self._function.parents
        match parent := parents.get(node):
            case ast.Slice() | ast.Attribute(attr="item") | ast.Call(ast.Name("int" | "range")):
                return True
            case ast.BinOp(op=ast.Div() | ast.Pow()):  # A GPU may round these in another way.
                return False
            case ast.BinOp() | ast.UnaryOp() | ast.Call(ast.Name("min" | "max")):
                return self.becomes_a_number(parent)
            case ast.Attribute(attr=name) if name in _ON_SCALARS:
                match call := parents[parent]:
                    case ast.Call(_, given, []) if all(isinstance(n, ast.Constant) for n in given):
                        return self.becomes_a_number(call)
            case ast.Assign([target]):
                return self.holds_a_number(target)
            case ast.Tuple(values):
                match parents[parent]:
                    case ast.Assign([ast.Tuple(targets)]) if len(targets) == len(values):
                        pairs = zip(targets, values, strict=True)
                        return all(self.holds_a_number(a) for a, b in pairs if b is node)
            case ast.Call(ast.Attribute(ast.Name(name), "append")):
                return self._is_gathered(name)
        return False

    def holds_a_number(self, target: ast.AST) -> bool:
        if not isinstance(target, ast.Name):
            return False
        if target.id in self._seen:
            return True
        self._seen.add(target.id)
        uses = self._function.uses_of(target.id)
        return bool(uses) and self._is_own(target.id) and all(map(self.becomes_a_number, uses))

    def _is_own(self, name: str) -> bool:
        """Whether it is a local variable that is never changed in place."""
        for node in self._function.nodes:
            match node:
                case ast.Global(names) | ast.Nonlocal(names) if name in names:
                    return False
                case ast.AugAssign(ast.Name(id=changed)) if changed == name:
                    return False
        return True

    def _is_gathered(self, name: str) -> bool:
        """Whether a new list is only appended to, until `torch.LongTensor` takes its name."""
        function, is_new = self._function, False
        blocks = (b for b in vars(function.parents[self._loop]).values() if isinstance(b, list))
        for statement in next(block for block in blocks if self._loop in block):
            match statement:
                case ast.Assign([ast.Name(id=bound)], ast.List([])) if bound == name:
                    is_new = statement.lineno < self._loop.lineno
                    continue
                case ast.Assign([ast.Name(id=bound)], ast.Call(make, [ast.Name(id=given)])):
                    if bound == given == name and function.source.name_of(make) in _GATHERS:
                        return is_new and statement.lineno > self._loop.lineno
            uses = (each for each in ast.walk(statement) if getattr(each, "id", "") == name)
            if any(getattr(function.parents.get(each), "attr", "") != "append" for each in uses):
                return False
        return False


def _bindings(target: ast.expr, source: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each of a loop's variables, with what it runs through. A counter's is the call itself."""
    match target, source:
        case ast.Tuple([counter, inner]), ast.Call(ast.Name("enumerate"), [sequence]):
            yield counter, source
            yield from _bindings(inner, sequence)
        case ast.Tuple(targets), ast.Call(ast.Name("zip"), given) if len(targets) == len(given):
            for pair in zip(targets, given, strict=True):
                yield from _bindings(*pair)
        case _:
            yield target, source


def _vectors_in(function: Function, loop: ast.For) -> Iterator[ast.Name]:
    """The variables whose elements the loop uses only as numbers."""
    counters = set()
    for target, source in _bindings(loop.target, loop.iter):
        if function.source.called_by(source) in ("range", "enumerate"):
            counters.add(getattr(target, "id", ""))
        elif isinstance(source, ast.Name) and _Flow(function, loop).holds_a_number(target):
            inner = (node for each in loop.body for node in ast.walk(each))
            if all(getattr(node, "id", "") != source.id for node in inner):  # It may write to it.
                yield source
    for node in (node for each in loop.body for node in ast.walk(each)):
        match node:
            case ast.Subscript(ast.Name() as vector, ast.Name(index), ast.Load()):
                if index in counters and _Flow(function, loop).becomes_a_number(node):
                    yield vector


def _find(edits: Edits) -> None:
    for function in edits.source.functions if b"torch" in edits.source.text else ():
        is_outside = OUTSIDE_A_STEP.search(function.name) or "collate" in function.name.lower()
        # A helper that only cuts segments is for the rule "slicing".
        is_step = function.is_method or "backward" in function.calls
        if is_outside or not is_step or edits.is_replaced(function):
            continue
        site, seen = Indices(), set()
        for loop in (node for node in function.nodes if isinstance(node, ast.For)):
            if not any(isinstance(node, ast.Slice) for node in ast.walk(loop)):
                continue
            if vectors := [each for each in _vectors_in(function, loop) if each not in seen]:
                seen.update(vectors)
                edits.rewrite(function, site, loop, f"{_COPIES} = {{}}\n_")
                for vector in vectors:
                    edits.rewrite(function, site, vector, f"_site.on_host(_, {_COPIES})")


RULE = Rule("indices", rb"\bfor\b.*\b(range|enumerate|zip)\s*\(", _find, is_general=True)
