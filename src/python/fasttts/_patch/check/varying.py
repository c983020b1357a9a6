"""Tells which of a function's values can differ between calls of one kind."""

import ast
from collections.abc import Sequence
from typing import Any

from fasttts._patch.check.runs import Run, tensors_in
from fasttts._patch.source import Function

_MODES = "is_grad_enabled", "is_inference_mode_enabled"
"""A check runs with gradients, whatever the mode of the call."""


def varying_names(runs: Sequence[Run]) -> dict[Function, set[str]]:
    """For each function that ran, the names whose values can differ between calls of one kind.

    That of an attribute starts with a dot.
    """
    first: dict[Function, dict[str, Any]] = {}
    found: dict[Function, set[str]] = {}
    for function, given in (call for run in runs for call in run.calls):
        earlier, varying = first.setdefault(function, given), found.setdefault(function, set())
        for name, value in given.items():
            is_number = isinstance(value, int | float) and isinstance(earlier[name], int | float)
            is_array = type(value).__name__ == "ndarray"
            if is_array or tensors_in(value) or (is_number and value != earlier[name]):
                varying.add(name)
    for function, varying in found.items():
        lambdas = (node for node in function.nodes if isinstance(node, ast.Lambda))
        varying.update(each.arg for node in lambdas for each in node.args.args)
        varying.update(f".{name}" for run in runs for name in run.state)
        spread(function, varying)
    return found


def spread(function: Function, names: set[str]) -> None:
    """Adds the names whose values are computed from these."""
    flows = [flow for node in function.nodes if (flow := flow_of(node))]
    while new := {n for bound, value in flows if varies(value, names) for n in bound} - names:
        names |= new


def aliases_of(function: Function, name: str) -> set[str]:
    """A name, and the locals that hold it or the result of one of its methods, such as `tolist`."""
    found = {name}
    for bound, value in filter(None, map(flow_of, function.nodes)):
        while isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute):
            if value.func.attr in ("size", "dim") or value.func.attr.startswith("new_"):
                break
            value = value.func.value
        if getattr(value, "id", "") in found:
            found.update(bound)
    return found


def flow_of(node: Any) -> tuple[list[str], ast.AST] | None:
    """The names that a statement binds, and the expression that their values come from."""
    value = getattr(node, "iter", None) or getattr(node, "value", None)
    targets = getattr(node, "targets", None) or [getattr(node, "target", None)]
    if value is None or targets == [None]:
        return None
    stored = (each for target in targets for each in ast.walk(target) if isinstance(each, ast.Name))
    return [each.id for each in stored if isinstance(each.ctx, ast.Store)], value


def varies(node: ast.AST, varying: set[str]) -> bool:
    match node:
        case ast.Name(id=name):
            return name in varying
        case ast.Attribute(attr="dtype" | "device" | "ndim" | "is_cuda" | "dim" | "ndimension"):
            return False
        case ast.Attribute(attr=name) if f".{name}" in varying:
            return True
        case (
            ast.Compare(ops=[ast.Is() | ast.IsNot()])
            | ast.Compare(comparators=[ast.Constant(None)])
        ):
            return False
        case ast.Call(ast.Name("isinstance")) | ast.Call(ast.Attribute(attr="is_tensor")):
            return False
        case ast.Call(ast.Attribute(attr=name)) if name in _MODES:
            return True
        case ast.Call(ast.Name("len"), [ast.Attribute(attr="shape")]):
            return False
    return any(varies(each, varying) for each in ast.iter_child_nodes(node))
