"""The Gaussian scores that a trainer gives its search, and the products that use the path."""

import ast
import copy
from collections.abc import Iterator

from fasttts._patch.edits import Edits, Rule
from fasttts._patch.rules.scores import blocks
from fasttts._patch.rules.scores.blocks import Block, names_in
from fasttts._patch.rules.scores.expansion import MATMUL, Expansion
from fasttts._patch.rules.scores.gaussian import Scores
from fasttts._patch.source import Function

_VIEWS = frozenset({"squeeze", "unsqueeze", "transpose", "permute", "swapaxes", "detach", "mT"})


def _replace(edits: Edits, function: Function, block: Block) -> None:
    """Each statement stays in its place, and runs only if the site has declined."""
    site = Scores(function, block)
    scores = f"_fasttts_scores_{block.last.lineno}"
    test = f"({scores} := _site({', '.join(site.parameters)})) is NotImplemented"
    for node in block.statements:
        edits.rewrite(function, site, node, f"if {test}:\n _")
        test = f"{scores} is NotImplemented"
    if isinstance(block.last, ast.AugAssign):
        code = f"if {test}:\n _\nelse:\n {ast.unparse(block.last.target)} = {scores}"
        edits.rewrite(function, site, block.last, code)
    else:
        edits.rewrite(function, site, block.value, f"_ if {test} else {scores}")


def _viewed(function: Function, node: ast.AST) -> ast.AST:
    """What an expression such as `x.squeeze(1).mT` is a view of."""
    match node:
        case ast.Call(ast.Attribute(owner, name), arguments) if name in _VIEWS:
            is_function = function.source.name_of(owner) == "torch" and arguments
            if not any(isinstance(n, ast.Call) for each in arguments[1:] for n in ast.walk(each)):
                return _viewed(function, arguments[0] if is_function else owner)
        case ast.Attribute(owner, name) if name in _VIEWS:
            return _viewed(function, owner)
    return node


def _results_of(function: Function, calls: list[ast.Call]) -> set[str]:
    """The names that are given the results of these calls, or views of them."""
    names: set[str] = set()
    assignments = (node for node in function.nodes if isinstance(node, ast.Assign))
    for node in sorted(assignments, key=lambda node: node.lineno):
        origin = _viewed(function, node.value)
        if origin in calls or getattr(origin, "id", "") in names:
            names |= names_in(node.targets, ast.Store)
    return names


def _holders(function: Function, block: Block) -> Iterator[tuple[Function, set[str], int]]:
    """The functions that may hold the path, with its names there and the line that it comes in."""
    source, own = function.source, function.name.rpartition(".")[2]
    assigned = names_in([block.last], ast.Store)
    searches = [
        search
        for search in blocks.searches_in(function)
        for scores in [blocks.scores_of(search)]
        if scores is block.value or assigned & names_in([scores])
    ]
    names = _results_of(function, searches)
    yield function, names, block.last.lineno
    for other in source.functions:
        name = other.name.rpartition(".")[2]
        if other is function:
            continue
        if function in other.reached:
            calls = [
                n for n in other.nodes if isinstance(n, ast.Call) and source.called_by(n) == own
            ]
            yield other, _results_of(other, calls), 0
        for call in function.nodes if other in function.reached else ():
            if isinstance(call, ast.Call) and source.called_by(call) == name:
                pairs = zip(other.parameters[other.is_method :], call.args, strict=False)
                yield other, {n for n, given in pairs if getattr(given, "id", "") in names}, 0


def _operands(function: Function, node: ast.AST) -> tuple[str, list[ast.expr]]:
    """A product's equation, as `einsum` has it, and its operands."""
    called = function.source.name_of(getattr(node, "func", node))
    match node:
        case ast.BinOp(left, ast.MatMult(), right):
            return MATMUL, [left, right]
        case ast.Call(_, [left, right], []) if called in ("torch.matmul", "torch.bmm"):
            return MATMUL, [left, right]
        case ast.Call(ast.Attribute(left, "matmul" | "bmm"), [right], []):
            return MATMUL, [left, right]
        case ast.Call(_, [ast.Constant(str(equation)), *rest], []) if called == "torch.einsum":
            operands = getattr(rest[0], "elts", []) if len(rest) == 1 else rest
            if len(operands) == 2 and "->" in equation and equation.count(",") == 1:
                return equation.replace(" ", ""), operands
    return "", []


def _expand(edits: Edits, function: Function, paths: set[str], line: int) -> None:
    """The operands must be views of names, since they are evaluated again if the site declines."""
    sites: dict[tuple[str, bool], Expansion] = {}
    transposed = set()
    for node in function.nodes:
        if isinstance(node, ast.Attribute) and node.attr in ("transpose", "permute", "mT"):
            transposed.add(node.value)
        if getattr(node, "attr", "") in ("data", "numpy") and names_in([node]) & paths:
            return  # A write through either would not be noticed.
    for node in function.nodes:
        equation, operands = _operands(function, node)
        names = [getattr(_viewed(function, each), "id", "") for each in operands]
        if not equation or not all(names) or paths.isdisjoint(names) or operands[0].lineno < line:
            continue
        if names[0] not in paths:
            first, second, result = equation.replace("->", ",").split(",")
            equation, operands = f"{second},{first}->{result}", operands[::-1]
        key = equation, node in transposed
        site = sites.setdefault(key, Expansion(function, *key))
        path, values = copy.deepcopy(operands)
        result = "_fasttts_expanded"
        code = f"_ if ({result} := _site(path, values)) is NotImplemented else {result}"
        edits.rewrite(function, site, node, code, path=path, values=values)


def _find(edits: Edits) -> None:
    holders: dict[Function, tuple[set[str], int]] = {}
    for function in edits.source.functions:
        if "sum" in function.calls and any(blocks.is_product(function, n) for n in function.nodes):
            for block in blocks.blocks_in(function):
                _replace(edits, function, block)
                for holder, names, line in _holders(function, block):
                    holders.setdefault(holder, (set(), line))[0].update(names)
    for holder, (names, line) in holders.items():
        _expand(edits, holder, names, line)


RULE = Rule("scores", rb"matmul|bmm|einsum|[\w)\]]\s*@", _find, is_general=True)
