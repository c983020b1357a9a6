"""Finds what a function does apart from computing its result."""

import ast
from collections.abc import Collection, Iterable
from typing import Any

from fasttts._patch.source import Function

_LOGS = {"print", "warn", "warning", "debug", "info", "error"}


def where(function: Function, node: Any) -> str:
    return f"line {node.lineno} of {function.source.module}"


def only_reports(function: Function, statements: Iterable[ast.stmt]) -> bool:
    return all(
        isinstance(each, ast.Raise | ast.Pass)
        or (isinstance(each, ast.Expr) and function.source.called_by(each.value) in _LOGS)
        for each in statements
    )


def reports_in(function: Function) -> dict[ast.AST, bool]:
    """The statements that only print or raise if something is amiss, and whether each raises."""
    found: dict[ast.AST, bool] = {}
    for node in function.nodes:
        if isinstance(node, ast.Assert):
            found[node] = True
        elif isinstance(node, ast.If) and not node.orelse and only_reports(function, node.body):
            found[node] = any(isinstance(each, ast.Raise) for each in node.body)
            found |= dict.fromkeys(node.body, False)
    return found


def _fills_cache(node: ast.AST) -> bool:
    """Whether it is an `if key not in cache` or an `if self.table is None`."""
    if not isinstance(node, ast.If):
        return False
    operators = (each for each in ast.walk(node.test) if isinstance(each, ast.cmpop))
    return any(isinstance(each, ast.NotIn | ast.Is) for each in operators)


def _root_of(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def side_effect_in(functions: Iterable[Function], state: Collection[str] = ()) -> str:
    """Finds output, or a write to an object or a global that does more than fill a cache.

    The attributes that `state` names may be written to.
    """
    for function in functions:
        nodes = function.nodes
        shared = {
            name for n in nodes if isinstance(n, ast.Global | ast.Nonlocal) for name in n.names
        }
        targets = (n for n in nodes if isinstance(n, ast.Name | ast.Attribute | ast.Subscript))
        stored = [n for n in targets if not isinstance(n.ctx, ast.Load)]
        local = {n.id for n in stored if isinstance(n, ast.Name)} - shared
        # A tensor that is written to is compared afterward. The instance is not.
        local |= set(function.parameters[function.is_method :])
        exempt = {inner for node in reports_in(function) for inner in ast.walk(node)}
        for node in filter(_fills_cache, nodes):
            fills = (each for each in node.body if isinstance(each, ast.Assign))  # type: ignore[attr-defined]
            exempt.update(inner for each in fills for inner in ast.walk(each))
        for node in nodes:
            if node in exempt or getattr(node, "attr", "") in state:
                continue
            if node in stored and _root_of(node) not in local:
                return f"{where(function, node)} writes to {ast.unparse(node)}"
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                is_own = any(
                    each.name.rpartition(".")[2] == function.source.called_by(node.value)
                    for each in function.reached
                )
                if not is_own and _root_of(node.value) not in local:
                    called = ast.unparse(node.value.func)
                    return f"{where(function, node)} calls {called} for its side effect"
    return ""
