"""Two statements in a row that call one discriminator, on generated and on real audio."""

import ast
import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from fasttts._patch.compiling import is_compiling
from fasttts._patch.edits import Edits
from fasttts._patch.fusion.graph import mapped
from fasttts._patch.fusion.site import Fused
from fasttts._patch.fusion.tracer import Tracer
from fasttts._patch.fusion.values import Symbol
from fasttts._patch.graphs import nesting
from fasttts._patch.source import Function

RULE = "discriminator_batch"
_RESULTS = "_fasttts_pair"


class Pair(Fused):
    """It takes the module and both inputs, and returns both results."""

    required = RULE

    def __init__(self, function: Function, has_no_grad: bool) -> None:
        """The second call is within `torch.no_grad()` if it `has_no_grad`."""
        super().__init__()
        self.function, self._has_no_grad = function, has_no_grad

    def __call__(self, *arguments: Any) -> Any:
        if not is_compiling() and nesting.prefers_calls(*arguments[:2]):
            return self._leave("each of the two calls can be a CUDA graph")
        return super().__call__(*arguments)

    def trace(self, tracer: Tracer, function: Any, values: list[Any]) -> Any:
        def detached(x: Any) -> Any:
            return tracer.tensors.method(x, "detach", [], {}) if isinstance(x, Symbol) else x

        first, second = (tracer.call(values[0], [x], {}) for x in values[1:])
        return first, mapped(detached, second) if self._has_no_grad else second

    def original(self, function: Any) -> Callable[..., Any]:
        def both(module: nn.Module, x: Any, y: Any) -> Any:
            first = module(x)
            with torch.set_grad_enabled(torch.is_grad_enabled() and not self._has_no_grad):
                return first, module(y)

        return both


def _call_in(statement: ast.AST, function: Function) -> tuple[ast.expr, ast.Call] | None:
    """The target and the call of `a = module(x)`, where evaluating its parts twice is harmless."""
    match statement:
        case ast.Assign([target], ast.Call(module, [argument], []) as call):
            name = function.source.name_of(module).lower()
            is_plain = ast.unparse(argument).removesuffix(".detach()").isidentifier()
            is_local = all(
                isinstance(x, ast.Name | ast.Tuple | ast.Store) for x in ast.walk(target)
            )
            if is_plain and is_local and ("disc" in name or name.endswith(("_d", "netd"))):
                return target, call
    return None


def _without_no_grad(statement: ast.stmt, function: Function) -> ast.stmt:
    match statement:
        case ast.With([ast.withitem(ast.Call(manager, [], []), None)], [inner]):
            return inner if function.source.name_of(manager) == "torch.no_grad" else statement
    return statement


def find(edits: Edits) -> None:
    taken: set[ast.stmt] = set()
    for function in edits.source.functions:
        blocks = (
            getattr(node, field, None)
            for node in (function.node, *function.nodes)
            if node is function.node or not isinstance(node, ast.FunctionDef | ast.ClassDef)
            for field in ("body", "orelse")
        )
        for block in (each for each in blocks if isinstance(each, list)):
            for first, second in itertools.pairwise(block):
                if first not in taken and _join(edits, function, first, second):
                    taken.add(second)


def _join(edits: Edits, function: Function, first: ast.stmt, second: ast.stmt) -> bool:
    inner = _without_no_grad(second, function)
    early, late = _call_in(first, function), _call_in(inner, function)
    if not (early and late and ast.unparse(early[1].func) == ast.unparse(late[1].func)):
        return False
    bound, read = ({getattr(x, "id", "") for x in ast.walk(each)} for each in (early[0], late[1]))
    if bound & read - {""}:
        return False
    site = Pair(function, inner is not second)
    given = {"module": early[1].func, "x": early[1].args[0], "y": late[1].args[0]}
    choice = f"if {_RESULTS} is NotImplemented:\n    _\nelse:\n    target = {_RESULTS}"
    code = f"{_RESULTS} = _site(module, x, y)\n{choice}[0]"
    edits.rewrite(function, site, first, code, target=early[0], **given)
    edits.rewrite(function, site, second, f"{choice}[1]\ndel {_RESULTS}", target=late[0])
    return True
