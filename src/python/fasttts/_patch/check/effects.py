"""Finds what a function does apart from computing its result."""

import ast
import functools
from collections.abc import Collection, Iterable
from typing import Any

from fasttts._patch.source import Function

_LOGS = {"print", "warn", "warning", "debug", "info", "error"}
_MUTATORS = {"append", "appendleft", "extend", "insert", "pop", "popleft", "update", "clear"}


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
        elif isinstance(node, ast.ExceptHandler) and only_reports(function, node.body):
            found |= dict.fromkeys(node.body, False)
    return found


def side_effect_in(functions: Iterable[Function], state: Collection[str] = ()) -> str:
    """Finds output, or a write to an object or a global that does more than fill a cache.

    The attributes that `state` names may be written to, or called for their effect.
    """
    for function in functions:
        # A tensor that is written to is compared afterward. The instance is not.
        own = _own_names(function, function.parameters[function.is_method :])
        helpers = {each.name.rpartition(".")[2] for each in function.reached} | set(state)
        for node in _unexcused(function):
            if getattr(node, "attr", "") not in state and (reason := _write(function, node, own)):
                return reason
            match node:
                case ast.Expr(ast.Call() as call) if _root_of(call) not in own:
                    if function.source.called_by(call) not in helpers:
                        return _called_for_effect(function, call)
    return ""


@functools.lru_cache(256)
def outside_write_in(function: Function, shared: frozenset[str]) -> str:
    """Finds a write to a global or to one of these parameters, which a check must not make."""
    own = _own_names(function, set(function.parameters) - shared)
    return next(filter(None, (_write(function, node, own) for node in _unexcused(function))), "")


def _write(function: Function, node: ast.AST, own: set[str]) -> str:
    match node:
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()) if name in _declared(function):
            return f"{where(function, node)} writes to {name}"
        case (
            ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del())
        ):
            if _root_of(node) not in own:
                return f"{where(function, node)} writes to {ast.unparse(node)}"
        case ast.Call(ast.Attribute(attr=name)) if name in _MUTATORS:
            is_library = function.source.name_of(node.func).startswith("numpy.")
            if _root_of(node) not in own and not is_library:
                return _called_for_effect(function, node)
    return ""


def _called_for_effect(function: Function, call: ast.Call) -> str:
    return f"{where(function, call)} calls {ast.unparse(call.func)} for its side effect"


def _declared(function: Function) -> set[str]:
    nodes = (node for node in function.nodes if isinstance(node, ast.Global | ast.Nonlocal))
    return {name for node in nodes for name in node.names}


def _own_names(function: Function, parameters: Iterable[str]) -> set[str]:
    """These parameters and its locals, without any that is another name for an outer object."""
    names = (node for node in function.nodes if isinstance(node, ast.Name))
    own = {node.id for node in names if not isinstance(node.ctx, ast.Load)} - _declared(function)
    own.update(parameters)
    for node in function.nodes:
        match node:
            case ast.Assign(targets, value) if _is_path(value) and _root_of(value) not in own:
                own -= {each.id for each in targets if isinstance(each, ast.Name)}
    return own


def _is_path(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(owner) | ast.Subscript(owner):
            return _is_path(owner)
        case ast.Call(ast.Attribute(owner, "get" | "setdefault")):
            return _is_path(owner)
    return isinstance(node, ast.Name)


def _root_of(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def _unexcused(function: Function) -> list[ast.AST]:
    """Its nodes, without those that only report a fault or fill a cache."""
    fills = (each for node in function.nodes for each in _fills_of(function, node))
    excused = {inner for node in (*reports_in(function), *fills) for inner in ast.walk(node)}
    return [node for node in function.nodes if node not in excused]


def _fills_of(function: Function, node: ast.AST) -> list[ast.Assign]:
    """The assignments of an `if key not in cache` or an `if self.table is None` that fills it."""
    if not isinstance(node, ast.If):
        return []
    tested = list(ast.walk(node.test))
    if not any(isinstance(each, ast.NotIn | ast.Is) for each in tested):
        return []
    names = {each.id for each in tested if isinstance(each, ast.Name)}
    for each in function.nodes:  # The test may be of a local that was looked up in the cache.
        if isinstance(each, ast.Assign) and getattr(each.targets[0], "id", "") in names:
            tested += ast.walk(each.value)
    texts = {ast.unparse(each) for each in tested if isinstance(each, ast.Name | ast.Attribute)}
    texts |= {each.value for each in tested if isinstance(each, ast.Constant)}  # type: ignore[misc]
    assignments = [each for each in node.body if isinstance(each, ast.Assign)]
    targets = (n for each in assignments for t in each.targets for n in getattr(t, "elts", [t]))
    caches = (each.value if isinstance(each, ast.Subscript) else each for each in targets)
    is_fill = any(ast.unparse(n) in texts or getattr(n, "attr", "?") in texts for n in caches)
    return assignments if is_fill else []
