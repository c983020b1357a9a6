"""Recognizes attention layers, and the expressions that make their masks."""

import ast
import re
from collections.abc import Iterator

from fasttts._patch.source import Function

_CASTS = {"to", "type", "type_as", "float", "half", "bool", "int", "long", "cuda", "contiguous"}
_AXES = {"unsqueeze", "squeeze", "transpose", "permute", "view", "reshape"}
_COPIES = {"expand", "expand_as", "repeat", "repeat_interleave"}
_PRODUCTS = {"mul", "multiply", "logical_and", "bitwise_and", "minimum", "matmul", "bmm", "einsum"}
_MULTIPLIES = "matmul", "bmm", "baddbmm", "einsum"


def attends(function: Function) -> bool:
    """Whether a module's method has a softmax and two matrix products."""
    if not (function.is_method and function.owner and function.owner.bases):
        return False
    is_fused = function.reaches("scaled_dot_product_attention")
    return is_fused or (function.reaches("softmax") and _products_in(function) >= 2)


def _products_in(function: Function) -> int:
    return sum(
        isinstance(node, ast.MatMult) or function.source.called_by(node) in _MULTIPLIES
        for each in function.reached
        for node in each.nodes
    )


def is_layer(function: Function) -> bool:
    """Whether it attends, and is given queries, keys and values that are projected already."""
    if len(function.parameters) < 5 or not attends(function):
        return False
    called = {name for each in function.reached for name in each.calls}
    for node in ast.walk(function.owner or function.node):
        match node:
            case ast.Assign([ast.Attribute(attr=name)], value) if name in called:
                if re.search("Linear|Conv", ast.unparse(value)):
                    return False
    return True


def is_xl_layer(function: Function) -> bool:
    """Whether it may take queries, keys, values, positions and a mask, and add two biases.

    Its softmax is not looked for, since it may be in a base class.
    """
    if not (function.owner and len(function.parameters) == 6 and _products_in(function) >= 2):
        return False
    parameters = {
        target.attr
        for node in ast.walk(function.owner)
        if isinstance(node, ast.Assign) and function.source.called_by(node.value) == "Parameter"
        for target in node.targets
        if isinstance(target, ast.Attribute)
    }
    return "emb_rel_k" not in parameters and len(parameters & function.attributes) == 2


def is_other_layer(function: Function) -> bool:
    """Whether it attends in a way that the report should mention, though it is not a layer."""
    if "emb_rel_k" in function.attributes:
        return attends(function)
    is_named = re.search("att(n|ention)", function.name, re.IGNORECASE)
    return bool(is_named) and attends(function) and not any(map(attends, function.reached[1:]))


def masks_in(function: Function, has_layers: bool) -> Iterator[ast.expr]:
    """The masks that it passes on to a call."""
    for argument in _passed_on(function):
        node = _value_of(function, argument)
        if _is_mask(function, node, has_layers):
            yield node


def repeats_in(function: Function) -> Iterator[tuple[ast.expr, ast.Name]]:
    """Each call such as `mask.repeat(heads, 1, 1)` on a parameter, with that parameter."""
    for node in function.nodes:
        match node:
            case ast.Call(ast.Attribute(ast.Name() as name, "repeat" | "repeat_interleave")):
                if name.id in function.parameters:
                    yield node, name


def _passed_on(function: Function) -> Iterator[ast.expr]:
    unused = {node.value for node in function.nodes if isinstance(node, ast.Expr)}
    for node in function.nodes:
        if isinstance(node, ast.Call) and node not in unused:
            name = function.source.name_of(node.func)
            if "checkpoint" in name or not name.startswith(("torch.", "numpy.", "math.")):
                yield from node.args[1:]
                yield from (each.value for each in node.keywords)


def _value_of(function: Function, node: ast.expr) -> ast.expr:
    """What a local name stands for, if it is assigned once or is otherwise None."""
    if not isinstance(node, ast.Name) or node.id in function.parameters:
        return node
    values = [
        each.value
        for each in function.nodes
        if isinstance(each, ast.Assign | ast.AnnAssign)
        and each.value
        and not isinstance(each.value, ast.Constant)
        and node.id
        in (getattr(t, "id", "") for t in getattr(each, "targets", None) or [each.target])  # type: ignore[union-attr]
    ]
    return values[0] if len(values) == 1 else node


def _inner(function: Function, node: ast.expr) -> tuple[ast.expr, str] | None:
    """Undoes one cast or change of axes, and gives its name."""
    match node:
        case ast.Subscript(inner, index) if not any(
            isinstance(each, ast.Name) or type(getattr(each, "value", None)) is int
            for each in ast.walk(index)
        ):
            return inner, "unsqueeze"
        case ast.Attribute(inner, "mT"):
            return inner, "transpose"
        case ast.UnaryOp(ast.Invert(), inner) | ast.Compare(inner, _, [ast.Constant(0 | 1)]):
            return inner, "bool"
        case ast.Call(func, arguments) if (
            name := function.source.called_by(node)
        ) in _CASTS | _AXES | _COPIES:
            if function.source.name_of(func).startswith("torch."):
                return (arguments[0], name) if arguments else None
            return (func.value, name) if isinstance(func, ast.Attribute) else None
    return None


def _stripped(function: Function, node: ast.expr) -> tuple[ast.expr, set[str]]:
    """Undoes all of them, also through names that only hold such a view."""
    steps = set()
    for _ in range(16):
        if not (found := _inner(function, _value_of(function, node))):
            break
        node = found[0]
        steps.add(found[1])
    return node, steps


def _is_mask(function: Function, node: ast.expr, has_layers: bool) -> bool:
    if isinstance(node, ast.IfExp):
        branches = [each for each in (node.body, node.orelse) if not isinstance(each, ast.Constant)]
        return len(branches) == 1 and _is_mask(function, branches[0], has_layers)
    if isinstance(node, ast.Name):
        return False
    inner, steps = _stripped(function, node)
    if _is_outer_product(function, _value_of(function, inner)):
        return True
    if not has_layers:
        return False
    return steps >= {"unsqueeze", "expand"} or _is_causal(function, inner)


def _is_outer_product(function: Function, node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left, ast.Mult() | ast.BitAnd() | ast.MatMult(), right):
            factors = [left, right]
        case ast.Call(func, arguments) if function.source.called_by(node) in _PRODUCTS:
            factors = [each for each in arguments if not isinstance(each, ast.Constant)]
            if len(factors) == 1 and isinstance(func, ast.Attribute):
                factors.append(func.value)
        case ast.Call(_, [_]):  # It may be a helper whose only statement returns the product.
            called = function.source.called_by(node)
            return any(
                isinstance(last := each.node.body[-1], ast.Return)
                and len(each.node.body) == 1 + bool(ast.get_docstring(each.node))
                and last.value is not None
                and each.reached == [each]
                and called not in each.calls
                and _is_outer_product(each, _stripped(each, last.value)[0])
                for each in function.reached[1:]
                if each.name.rpartition(".")[2] == called
            )
        case _:
            return False
    if len(factors) != 2:
        return False
    (a, a_steps), (b, b_steps) = (_stripped(function, each) for each in factors)
    has_axes = (
        not _AXES.isdisjoint(a_steps | b_steps) or function.source.called_by(node) == "einsum"
    )
    return has_axes and isinstance(a, ast.Name | ast.Attribute) and ast.dump(a) == ast.dump(b)


def _is_causal(function: Function, node: ast.expr) -> bool:
    """Whether it is a triangle of ones, or a helper's result for one length. A run will tell."""
    if not isinstance(node, ast.Call):
        return False
    source = function.source
    if source.called_by(node) in ("tril", "triu"):
        inner = list(ast.walk(node))
        is_fixed = all(isinstance(each, ast.Constant) for each in node.args[1:])
        return is_fixed and any(source.called_by(each) in ("ones", "new_ones") for each in inner)
    is_helper = "." in source.name_of(node.func) or len(function.reached) > 1
    if len(node.args) != 1 or not is_helper or source.name_of(node.func).startswith("torch."):
        return False
    size = _value_of(function, node.args[0])
    is_shape = isinstance(size, ast.Subscript) and getattr(size.value, "attr", "") == "shape"
    has_options = any(each.arg not in ("device", "dtype") for each in node.keywords)
    return (is_shape or source.called_by(size) == "size") and not has_options
