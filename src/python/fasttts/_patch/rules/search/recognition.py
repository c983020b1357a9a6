"""Tells from its source whether a function may be a search."""

import ast

from fasttts._patch import libraries
from fasttts._patch.source import Function

_ZEROS = "zeros", "zeros_like", "new_zeros"


def numba_decorators(function: Function) -> list[ast.expr]:
    decorators = getattr(function.node, "decorator_list", [])
    names = (function.source.name_of(getattr(each, "func", each)) for each in decorators)
    return [each for each, name in zip(decorators, names, strict=True) if name.startswith("numba.")]


def kernel_calls(function: Function) -> list[ast.Call]:
    """Its calls of what may be a compiled search, which takes scores and two arrays of lengths."""
    source = function.source
    compiled = {each.name for each in source.functions if numba_decorators(each)}
    found = []
    for node in function.nodes:
        if isinstance(node, ast.Call) and len(node.args) + len(node.keywords) >= 3:
            name, root = source.name_of(node.func), ast.unparse(node.func).partition(".")[0]
            is_foreign = name.partition(".")[0] not in libraries.LIBRARIES
            if name in compiled or (name and root in source.imports and is_foreign):
                found.append(node)
    return found


def walks_back(function: Function) -> bool:
    for node in function.nodes:
        if isinstance(node, ast.For):
            text = ast.unparse(node.iter)
            if text.startswith("reversed(") or text.endswith((", -1)", "::-1]")):
                return True
        elif isinstance(node, ast.While):
            return True
    return False


def is_search(function: Function) -> bool:
    """Whether it counts lengths in its second argument, and fills zeros by a kernel or a loop."""
    given = function.parameters[function.is_method :]
    if not 2 <= len(given) <= 6 or numba_decorators(function):
        return False
    if not function.reaches("sum", "count_nonzero"):
        return False
    results = (node.value for node in function.nodes if isinstance(node, ast.Return))
    if not any(result and not isinstance(result, ast.Tuple) for result in results):
        return False
    reached = function.reached
    if not any(_is_counted(each, each.parameters[each.is_method :]) for each in reached):
        return False
    if function.reaches("numpy") and function.reaches("from_numpy", "as_tensor", "tensor"):
        calls = [call for each in reached for call in kernel_calls(each)]
        if calls and (function.reaches(*_ZEROS) or len(function.node.body) <= 8):
            return True
    loops = sum(isinstance(node, ast.For | ast.While) for each in reached for node in each.nodes)
    chooses = function.reaches("where", "max", "maximum") and function.reaches(*_ZEROS)
    return loops >= 2 and chooses and any(map(walks_back, reached)) and len(reached) <= 4


def _is_counted(function: Function, parameters: list[str]) -> bool:
    """Whether it takes a sum of an argument that may be the mask, or of what was made from that."""
    names = set(parameters[len(parameters) > 1 :][:1])
    for node in function.nodes:
        if isinstance(node, ast.Assign) and names & names_in(node.value):
            names |= names_in(*node.targets)
    sums = (n for n in function.nodes if function.source.called_by(n) in ("sum", "count_nonzero"))
    return bool(names & names_in(*sums))


def names_in(*nodes: ast.AST) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}
