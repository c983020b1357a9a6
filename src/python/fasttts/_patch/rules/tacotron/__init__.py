"""The attention of a Tacotron, and the parts of its decoder that run in every step."""

import ast
from typing import Any

from fasttts._patch.edits import Edits, Rule
from fasttts._patch.rules.tacotron.decoder import Context, Remembered, Unbound
from fasttts._patch.rules.tacotron.tacotron2 import Tacotron2
from fasttts._patch.rules.tacotron.wavernn import Lsa
from fasttts._patch.sites import Replacement
from fasttts._patch.source import Function


def _attention_in(function: Function) -> Replacement | None:
    if not (function.is_method and function.name.endswith(".forward")):
        return None
    keys = {name for each in function.reached for name in each.attributes}
    if len(function.parameters) == 6 and keys >= {"query_layer", "location_layer", "v"}:
        return Tacotron2()
    if len(function.parameters) == 4 and keys >= {"conv", "L", "W", "v"}:
        nodes = (n for each in function.reached for n in each.nodes if isinstance(n, ast.Attribute))
        return Lsa(tuple(sorted({n.attr for n in nodes if isinstance(n.ctx, ast.Store)})))
    return None


def _fuse_context(edits: Edits, function: Function, layers: set[str]) -> None:
    """Finds `weights = self.layer(...)`, followed at once by `weights @ memory`."""
    for first, second in zip(function.node.body, function.node.body[1:], strict=False):
        match first:
            case ast.Assign([ast.Name(weights)], ast.Call(ast.Attribute(attr=name) as layer)):
                for node in (
                    ast.walk(second) if name in layers and isinstance(second, ast.Assign) else ()
                ):
                    match _factors_of(function, node):
                        case [ast.Name(left) as a, ast.Name(right) as b] if (
                            left == weights and right in function.parameters
                        ):
                            site = Context()
                            edits.rewrite(function, site, layer, "_site.offering(_, b)", b=b)
                            edits.rewrite(function, site, node, "_site.product(a, b)", a=a, b=b)
                            return


def _factors_of(function: Function, node: Any) -> list[Any]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
        return [node.left, node.right]
    if function.source.called_by(node) not in ("bmm", "matmul") or node.keywords:
        return []
    return list(node.args) if len(node.args) == 2 else [getattr(node.func, "value", 0), *node.args]


def _unbind_inputs(edits: Edits, function: Function) -> None:
    """Finds the prenet's output, if all that follows is to take its size and index it in a loop."""
    loops = [each for each in function.node.body if isinstance(each, ast.For | ast.While)]
    for statement in function.node.body:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(attr="prenet")) as value):
                names = function.uses_of(name) + function.uses_of(name, ast.Store)
                later = [each for each in names if each.lineno > (statement.end_lineno or 0)]
                is_stepped = any(each in later for loop in loops for each in ast.walk(loop))
                if is_stepped and all(_is_index_or_size(function, each) for each in later):
                    edits.rewrite(function, Unbound(), value, "_site.steps(_)")


def _is_index_or_size(function: Function, name: ast.Name) -> bool:
    match function.parents.get(name):
        case ast.Subscript(value=value, ctx=ast.Load()):
            return value is name
        case ast.Attribute(attr="size" | "shape") | ast.Call(ast.Name("len")):
            return True
    return False


def _remember_r(edits: Edits) -> None:
    """WaveRNN keeps the frames per step in the buffer `r`, and reads it in every step."""
    nodes = [(function, node) for function in edits.source.functions for node in function.nodes]
    # A write through `.data` would leave no sign of the change.
    if any(getattr(node, "attr", "") == "data" and _is_r(vars(node)["value"]) for _, node in nodes):
        return
    for function, node in nodes:
        match node:
            case ast.Slice(upper=ast.expr() as r) if _is_r(r):
                edits.rewrite(function, Remembered(), r, "_site.bound(_)")
            case ast.Call(ast.Attribute(r, "item"), [], []) if _is_r(r):
                edits.rewrite(function, Remembered(), node, "_site.item(r)", r=r)


def _is_r(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "r"


def _find(edits: Edits) -> None:
    functions, with_state = edits.source.functions, set()
    for function in functions:
        if site := _attention_in(function):
            edits.replace(function, site)
            site.place.name = site.place.name.removesuffix(".forward")
            if isinstance(site, Lsa) and function.owner:
                with_state.add(function.owner.name)
        elif function.reaches("memory_layer"):
            _unbind_inputs(edits, function)
    if with_state:
        made = (n for each in functions for n in each.nodes if isinstance(n, ast.Assign))
        targets = (n.targets[0] for n in made if edits.source.called_by(n.value) in with_state)
        layers = {each.attr for each in targets if isinstance(each, ast.Attribute)}
        for function in functions:
            _fuse_context(edits, function, layers)
        _remember_r(edits)


RULE = Rule("tacotron", rb"location_layer|memory_layer|\.L\b", _find)
