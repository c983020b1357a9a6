"""Finds the statements that compute a search's scores, by following its first argument back."""

import ast
import dataclasses
from collections.abc import Iterable, Iterator

from fasttts._patch import libraries
from fasttts._patch.check import audit
from fasttts._patch.source import Function

PRODUCTS = frozenset({"matmul", "bmm", "einsum", "baddbmm"})
_PURE = audit.ARITHMETIC | PRODUCTS | {"ones", "full", "tensor", "size", "int", "log2"}
_MAX_INPUTS = 5
"""Beside two or three tensors, a block may read a number or two."""


@dataclasses.dataclass
class Block:
    statements: list[ast.stmt]
    """Those that compute temporaries, in order. Others may lie between them."""
    last: ast.stmt
    value: ast.expr
    """The scores, as an expression within `last`. For `x += y` it is `x + y`."""
    inputs: list[str]
    """The local names that it reads, without a method's instance."""


def names_in(nodes: Iterable[ast.AST], *contexts: type) -> set[str]:
    found = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))
    return {each.id for each in found if not contexts or isinstance(each.ctx, contexts)}


def is_product(function: Function, node: ast.AST) -> bool:
    is_operator = isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult)
    return is_operator or function.source.called_by(node) in PRODUCTS


def searches_in(function: Function) -> list[ast.Call]:
    """The calls that may be of a search: those of a trainer's function with scores and a mask."""
    found = []
    for node in function.nodes:
        if isinstance(node, ast.Call) and 2 <= len(node.args) + len(node.keywords) <= 4:
            name = function.source.name_of(node.func)
            if name and name.partition(".")[0] not in libraries.LIBRARIES:
                found += [node] * (function.source.called_by(node) not in _PURE)
    return found


def scores_of(search: ast.Call) -> ast.expr:
    """Its first argument, or the first keyword that is not named for a mask."""
    others = [each.value for each in search.keywords if "mask" not in (each.arg or "")]
    return (search.args or others or [search.keywords[0].value])[0]


def sources_of(function: Function, value: ast.AST) -> set[str]:
    """The names that an expression is computed from, through any arithmetic and noise."""
    names, size = names_in([value]), 0
    assignments = [node for node in function.nodes if _target_of(node)]
    while size != (size := len(names)):
        names |= names_in(node for node in assignments if _target_of(node) in names)
    return names


def blocks_in(function: Function) -> Iterator[Block]:
    if not function.calls.isdisjoint({"locals", "vars", "eval", "exec"}):
        return
    arguments = [scores_of(search) for search in searches_in(function)]
    wanted = {name for each in arguments for name in sources_of(function, each)}
    for body in _bodies_of(function):
        found = [
            block
            for index, last in enumerate(body)
            for value in _values_in(function, last, arguments, wanted)
            for block in _blocks_ending(function, body, index, value)
        ]
        # The best has the usual inputs, ends last and starts first.
        found.sort(key=lambda b: (len(b.inputs) > 3, -b.last.lineno, -len(b.statements)))
        taken: set[ast.stmt] = set()
        for block in found:
            if taken.isdisjoint(own := {*block.statements, block.last}):
                taken |= own
                yield block


def _bodies_of(function: Function) -> list[list[ast.stmt]]:
    owners = function.node, *(n for n in function.nodes if not isinstance(n, ast.FunctionDef))
    bodies = (getattr(owner, field, None) for owner in owners for field in ("body", "orelse"))
    return [body for body in bodies if isinstance(body, list)]


def _target_of(node: ast.AST) -> str:
    match node:
        case ast.Assign([ast.Name(name)]) | ast.AugAssign(ast.Name(name)):
            return name
        case ast.AnnAssign(ast.Name(name), value=value) if value:
            return name
    return ""


def _value_of(node: ast.stmt) -> ast.expr:
    if isinstance(node, ast.AugAssign):
        return ast.BinOp(ast.Name(_target_of(node), ast.Load()), node.op, node.value)
    return node.value  # type: ignore[attr-defined,no-any-return]


def _values_in(
    function: Function, node: ast.stmt, arguments: list[ast.expr], wanted: set[str]
) -> Iterator[ast.expr]:
    if _target_of(node) in wanted:
        yield _value_of(node)
    if isinstance(node, ast.Assign | ast.Return):
        yield from (n for n in ast.walk(node) if n in arguments and not isinstance(n, ast.Name))
    # A function may do nothing but compute the scores. The constant of a Gaussian marks it.
    words = function.attributes | names_in([function.node]) if isinstance(node, ast.Return) else ()
    if isinstance(node, ast.Return) and node.value and "pi" in words:
        yield node.value


def _is_pure(function: Function, value: ast.expr) -> bool:
    for node in ast.walk(value):
        if isinstance(node, ast.Call) and not _is_pure_call(function, node):
            return False
        if isinstance(node, ast.NamedExpr | ast.Lambda | ast.comprehension | ast.Await):
            return False
    return True


def _is_pure_call(function: Function, call: ast.Call) -> bool:
    """Whether it is arithmetic, or a helper of the module that only returns some."""
    for helper in function.reached[1:]:
        if helper.name == function.source.name_of(call.func) and helper.reached == [helper]:
            *rest, last = helper.node.body
            is_formula = len(rest) == bool(ast.get_docstring(helper.node))
            return is_formula and isinstance(last, ast.Return) and helper.calls <= _PURE
    return function.source.called_by(call) in _PURE


def _blocks_ending(
    function: Function, body: list[ast.stmt], index: int, value: ast.expr
) -> Iterator[Block]:
    """Each run of statements, from the shortest, that could be the whole of a Gaussian's scores."""
    if not _is_pure(function, value):
        return
    local = names_in(function.node.body, ast.Store) | set(function.parameters)
    local -= set(function.parameters[: function.is_method])
    last, needed = body[index], names_in([value]) & local
    statements: list[ast.stmt] = []
    between: list[ast.stmt] = []
    for node in (None, *reversed(body[:index])):
        if node is not None:
            name = _target_of(node)
            if not name or not _is_pure(function, _value_of(node)):
                return
            if name not in needed:
                between.append(node)
                continue
            statements.insert(0, node)
            needed = needed - {name} | names_in([_value_of(node)]) & local
        block = Block(list(statements), last, value, sorted(needed))
        is_sized = 2 <= len(needed) <= _MAX_INPUTS
        if is_sized and _is_gaussian(function, block) and _stands_alone(function, block, between):
            yield block


def _is_gaussian(function: Function, block: Block) -> bool:
    nodes = [each for node in (*block.statements, block.value) for each in ast.walk(node)]
    calls = {function.source.called_by(node) for node in nodes}
    squares = not calls.isdisjoint({"square", "pow"}) or any(
        isinstance(node.op, ast.Pow)
        or (isinstance(node.op, ast.Mult) and names_in([node.left]) & names_in([node.right]))
        for node in nodes
        if isinstance(node, ast.BinOp)
    )
    return squares and "sum" in calls and any(is_product(function, node) for node in nodes)


def _stands_alone(function: Function, block: Block, between: list[ast.stmt]) -> bool:
    """Whether its inputs keep their values while it runs, and nothing else reads a temporary."""
    updated = {
        _target_of(n) for n in (*block.statements, block.last) if isinstance(n, ast.AugAssign)
    }
    if updated & set(block.inputs) or any(isinstance(node, ast.AugAssign) for node in between):
        return False
    if names_in(between, ast.Store) & set(block.inputs):
        return False
    temporaries = set(map(_target_of, block.statements))
    if names_in(between) & temporaries:
        return False
    if block.value is getattr(block.last, "value", None) or isinstance(block.last, ast.AugAssign):
        temporaries.discard(_target_of(block.last))
    own = {each for node in (*block.statements, block.value) for each in ast.walk(node)}
    for body in _bodies_of(function):  # Another branch may have temporaries of the same names.
        bound: set[str] = set()
        for node in body if block.last not in body else ():
            if block.last not in ast.walk(node):
                own |= {each for each in ast.walk(node) if getattr(each, "id", "") in bound}
            bound = bound | {_target_of(node)} - {""} if _target_of(node) else set()
    others = (node for node in ast.walk(function.node) if node not in own)
    uses = [n.target if isinstance(n, ast.AugAssign) else n for n in others if _is_use(n)]
    return temporaries.isdisjoint(names_in(uses))


def _is_use(node: ast.AST) -> bool:
    is_read = isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store)
    return is_read or isinstance(node, ast.AugAssign)
