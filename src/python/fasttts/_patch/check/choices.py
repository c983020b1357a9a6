"""Notes which way each comparison and limit goes, where a trace of lines cannot show it.

Just before a statement runs, its comparisons, `min` and `max` calls, quotients and slices are
evaluated once more in its frame. Only expressions without side effects are evaluated.
"""

import ast
import functools
import types
from collections.abc import Iterator
from typing import Any

from torch import Tensor

from fasttts._patch.source import Function

Sides = dict[ast.AST, set[int]]
"""For each choice that was met, the ways that it went."""

UNKNOWN = -1
"""The side of a choice that could not be evaluated."""
_ANY = -2
"""The side of a choice that needs no trying."""
_WITHIN, _WHOLE, _BEYOND = range(3)

_EXTREMES = {"min", "max", "numpy.minimum", "numpy.maximum", "numpy.clip"}
_FUNCTIONS = _EXTREMES | {"len", "int", "float", "abs", "numpy.abs"}
_METHODS = {"size", "dim", "numel", "item", "min", "max", "sum", "any", "all", "view"}
_SCOPES = ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp


def operands_of(function: Function, node: ast.AST) -> list[ast.expr]:
    """What a choice is made from. The list is empty for any other node."""
    match node:
        case ast.Compare(left, [first, *_], others):
            if not isinstance(first, ast.Is | ast.IsNot | ast.In | ast.NotIn):
                return [left, *others]
        case ast.Call(func, [_, _, *_] as given) if function.source.name_of(func) in _EXTREMES:
            return [each for each in given if getattr(each, "value", 0) is not None]
        case ast.BinOp(left, ast.FloorDiv() | ast.Mod(), right):
            return [left, right]
        case ast.Slice(lower, upper):
            return [each for each in (lower, upper) if each]
    return []


def was_tried(function: Function, node: ast.AST, sides: set[int]) -> bool:
    """Whether it went every way. A quotient or a slice need only have had an effect."""
    if _ANY in sides:
        return True
    if isinstance(node, ast.Slice | ast.BinOp):
        return _WITHIN in sides or sides == {_WHOLE}
    count = 2 if isinstance(node, ast.Compare) else len(operands_of(function, node))
    return sides.issuperset(range(count))


def note(sides: Sides, function: Function, statement: ast.stmt, frame: types.FrameType) -> None:
    if all(was_tried(function, n, sides.get(n, set())) for n in _choices_in(function, statement)):
        return
    scope = _Scope(function, frame)
    for node, is_visible in scope.reached(statement):
        try:
            found = scope.sides_of(node) if is_visible else {UNKNOWN}
        except Exception:
            found = {UNKNOWN}
        sides.setdefault(node, set()).update(found)


def _parts_of(node: ast.AST) -> list[ast.AST]:
    """Its children, without the statements that have lines of their own."""
    line, children = getattr(node, "lineno", 0), ast.iter_child_nodes(node)
    return [each for each in children if not isinstance(each, ast.stmt) or each.lineno == line]


@functools.lru_cache(4096)
def _choices_in(function: Function, statement: ast.stmt) -> list[ast.AST]:
    nodes: list[ast.AST] = [statement]
    for node in nodes:
        nodes += _parts_of(node)
    return [node for node in nodes if operands_of(function, node)]


@functools.lru_cache(4096)
def _compiled(function: Function, node: ast.expr) -> types.CodeType | None:
    for each in ast.walk(node):
        if isinstance(each, ast.Call):
            name = function.source.name_of(each.func)
            is_method = getattr(each.func, "attr", "") in _METHODS
            if not (is_method or name in _FUNCTIONS or name.startswith("math.")):
                return None
        elif isinstance(each, (ast.NamedExpr, *_SCOPES)):
            return None
    return compile(ast.Expression(node), "<choice>", "eval")


class _Scope:
    def __init__(self, function: Function, frame: types.FrameType) -> None:
        self._function, self._globals, self._locals = function, frame.f_globals, frame.f_locals

    def reached(self, node: Any, is_visible: bool = True) -> Iterator[tuple[ast.AST, bool]]:
        """The choices that will be made, and whether their variables are those of the frame."""
        if operands_of(self._function, node):
            yield node, is_visible
        is_visible = is_visible and not isinstance(node, _SCOPES)
        parts: list[Any] = _parts_of(node)
        is_branch = is_visible and isinstance(node, ast.IfExp | ast.If)
        if is_branch and (truth := self._truth(node.test)) is not None:
            skipped = node.orelse if truth else node.body
            skipped = skipped if isinstance(skipped, list) else [skipped]
            parts = [each for each in parts if each not in skipped]
        is_lazy = is_visible and isinstance(node, ast.BoolOp)
        for each in node.values if is_lazy else parts:
            yield from self.reached(each, is_visible)
            if is_lazy and self._truth(each) is isinstance(node.op, ast.Or):
                return

    def sides_of(self, node: Any) -> set[int]:
        operands = [self._value(each) for each in operands_of(self._function, node)]
        if isinstance(node, ast.Slice):
            return self._sides_of_slice(node, operands)
        # The audit of operations sees what is done with whole tensors.
        if any(isinstance(x, str) or (isinstance(x, Tensor) and x.dim()) for x in operands):
            return {_ANY}
        if isinstance(node, ast.BinOp):
            return {_WITHIN if _any(abs(operands[0]) >= abs(operands[1])) else _BEYOND}
        value = self._value(node)
        if isinstance(node, ast.Compare):
            return {side for side in (0, 1) if _any(value == side)}
        return {index for index, each in enumerate(operands) if _any(value == each)}

    def _sides_of_slice(self, node: ast.Slice, bounds: list[Any]) -> set[int]:
        bound, parents = max(abs(each or 0) for each in bounds), self._function.parents
        if bound <= 2:
            return {_ANY}
        owner = parents[node]
        indices, owner = (owner.elts, parents[owner]) if hasattr(owner, "elts") else ([node], owner)
        indices = [each for each in indices if getattr(each, "value", 0) is not None]
        axis = indices.index(node)
        if any(getattr(each, "value", 0) is ... for each in indices[:axis]):
            axis -= len(indices)
        whole = self._value(owner.value)
        size = whole.shape[axis] if hasattr(whole, "shape") else len(whole)
        return {_WITHIN if bound < size else _WHOLE if bound == size and node.upper else _BEYOND}

    def _value(self, node: ast.expr) -> Any:
        if (code := _compiled(self._function, node)) is None:
            raise ValueError("the expression may have a side effect")
        return eval(code, self._globals, self._locals)

    def _truth(self, node: ast.expr) -> bool | None:
        try:
            return bool(self._value(node))
        except Exception:
            return None


def _any(flags: Any) -> bool:
    return bool(flags.any() if hasattr(flags, "any") else flags)
