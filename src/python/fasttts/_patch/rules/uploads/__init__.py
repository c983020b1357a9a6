"""Tensors that a step makes on the host and then moves, which waits for the device each time."""

import ast
import re
from typing import Any

from fasttts._patch.edits import Edits, Rule
from fasttts._patch.rules.uploads.site import Uploads
from fasttts._patch.source import Function

_RANDOM = {"rand", "randn", "randint", "randperm"}
_MAKERS = _RANDOM | {"zeros", "ones", "full", "empty", "eye", "arange", "linspace"}
_FROM_DATA = re.compile(r"tensor|as_tensor|\w*Tensor")
OUTSIDE_A_STEP = re.compile(r"__init__|infer|synthesi[sz]e(?!r)|export|validat|evaluat|\.generate$")
_KEEPS_TENSORS = {"Parameter", "register_buffer", "register_parameter", "load_state_dict"}
_SEEDS = {"manual_seed", "fork_rng", "set_rng_state"}


def _torch_name(function: Function, node: ast.AST) -> str:
    """The name of the function of `torch` that a node calls, or ""."""
    name = function.source.name_of(node.func) if isinstance(node, ast.Call) else ""
    return name.removeprefix("torch.") if name.startswith("torch.") else ""


def _keywords(call: Any) -> set[str | None]:
    return {each.arg for each in call.keywords}


def _is_size(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Attribute(attr="size")) | ast.Attribute(attr="shape"):
            return True
    return isinstance(node, ast.Subscript) and _is_size(node.value)


def _starts_on_host(function: Function, node: ast.AST, follows_names: bool = True) -> bool:
    """Whether an expression is likely to give a host tensor. `Uploads.moved` finds out."""
    name = _torch_name(function, node)
    if name == "from_numpy":  # Elsewhere it is mostly in code that prepares data.
        return function.name.endswith(("forward", "__init__"))
    if name in _MAKERS or _FROM_DATA.fullmatch(name):
        return "device" not in _keywords(node)
    inner: list[Any] = []
    match node:
        case ast.Name(id=variable) if follows_names:
            bindings = (
                function.parents.get(each) for each in function.uses_of(variable, ast.Store)
            )
            values = (each.value for each in bindings if isinstance(each, ast.Assign))
            return any(_starts_on_host(function, value, False) for value in values)
        case ast.Call(ast.Attribute(attr="to" | "type_as" | "cuda" | "cpu")):
            return False
        case ast.Call() if name:
            inner = node.args[:1]
        case ast.Call(ast.Attribute(value=owner)) if _starts_on_host(function, owner, False):
            return True
        case ast.Call(ast.Name() | ast.Attribute(ast.Name()), [_, *_], []):
            return all(map(_is_size, node.args))  # Sizes alone cannot tell it a device.
        case ast.BinOp():
            inner = [node.left, node.right]
        case ast.UnaryOp(operand=operand) | ast.Subscript(value=operand):
            inner = [operand]
    return any(_starts_on_host(function, each, False) for each in inner)


def _may_name_a_device(call: ast.Call) -> bool:
    """Whether a move could be to a GPU, and has no options but its target and a dtype."""
    if not _keywords(call) <= {"device", "dtype"} or len(call.args) > 2:
        return False
    given = call.args + [each.value for each in call.keywords if each.arg == "device"]
    if not given:
        return getattr(call.func, "attr", "") == "cuda"
    texts = [ast.unparse(each) for each in given]
    is_dtype = re.search(r"dtype$|^torch\.\w+$", texts[0])
    return not (is_dtype or "'cpu'" in texts[0] or re.search(r"\*|True|False", "".join(texts)))


def _is_repeatable(call: ast.Call) -> bool:
    """Whether the target can be evaluated twice, and before the tensor is made."""
    inner = (node for each in (*call.args, *call.keywords) for node in ast.walk(each))
    return not any(isinstance(node, ast.Call | ast.NamedExpr) for node in inner)


def _is_stored(function: Function, node: ast.AST) -> bool:
    """A tensor that goes into an attribute or a table is a weight, or is made only once."""
    statement = function.statement_of(node)
    targets = getattr(statement, "targets", [])
    return any(isinstance(each, ast.Attribute | ast.Subscript) for each in targets)


def _sets_weights(function: Function) -> bool:
    """Whether the random numbers that it draws may be meant to follow from the host's seed."""
    stores = (n for n in function.nodes if isinstance(n, ast.Attribute) and n.attr == "data")
    return any(isinstance(node.ctx, ast.Store) for node in stores) or not function.calls.isdisjoint(
        _KEEPS_TENSORS | _SEEDS | {"copy_"}
    )


def _options(call: ast.Call) -> ast.Dict:
    keys: Any = [ast.Constant(each.arg) for each in call.keywords]
    return ast.Dict(keys, [each.value for each in call.keywords])


def _rewrite_move(edits: Edits, function: Function, site: Uploads, call: Any) -> None:
    source, name = call.func.value, _torch_name(function, call.func.value)
    move = {"method": ast.Constant(call.func.attr), "target": call.args, "options": _options(call)}
    is_random, is_stored = name in _RANDOM, _is_stored(function, call)
    if (
        name in _MAKERS
        and _keywords(source) <= {"dtype", "size", "fill_value", "low", "high", "step", "steps"}
        and _is_repeatable(call)
        and not (is_random and (is_stored or _sets_weights(function)))
    ):
        code = f"make(sizes, **own, **_site.placed({is_random}, method, target, **options))"
        made = {"make": source.func, "sizes": source.args, "own": _options(source)}
        edits.rewrite(function, site, source, code, **made, **move)
    elif not (is_stored or edits.is_replaced(function)) and _starts_on_host(function, source):
        code = "_site.moved(source, method, target, **options)"
        edits.rewrite(function, site, call, code, source=source, **move)


def _is_constant(function: Function, call: ast.Call) -> bool:
    return (
        _torch_name(function, call) in ("tensor", "as_tensor")
        and _keywords(call) - {"dtype", "requires_grad"} == {"device"}
        and len(call.args) == 1
        and not isinstance(call.args[0], ast.Starred)
        and "'cpu'" not in ast.unparse(call)
    )


def _find(edits: Edits) -> None:
    for function in edits.source.functions:
        # A filter bank that is given a device is often made anew in each step.
        is_on_demand = function.name.endswith("__init__") and "device" in function.parameters
        if OUTSIDE_A_STEP.search(function.name) and not is_on_demand:
            continue
        site = Uploads()
        for call in (node for node in function.nodes if isinstance(node, ast.Call)):
            if getattr(call.func, "attr", "") in ("to", "type_as", "cuda"):
                if _may_name_a_device(call):
                    _rewrite_move(edits, function, site, call)
            elif _is_constant(function, call) and not edits.is_replaced(function):
                given = {"make": call.func, "data": call.args, "options": _options(call)}
                code = "_site.constant(make, data, **options)"
                edits.rewrite(function, site, call, code, **given)


RULE = Rule("uploads", rb"\.\s*(to|type_as|cuda)\s*\(|tensor\s*\(", _find, is_general=True)
