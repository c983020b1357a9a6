"""Matches part of a graph against a formula, such as `tanh(a) * sigmoid(b)`."""

import ast
import functools
import types
from collections.abc import Iterator
from typing import Any

from torch import Tensor

from fasttts._patch.fusion.graph import Node

Bindings = dict[str, Any]
_OPS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow"}


def matches(formula: str, value: Any, **known: Any) -> Iterator[Any]:
    """Gives each way in which the value has this form, with the formula's names as attributes.

    A name matches anything, but always the same thing, and `_` is not remembered. A call matches
    the operation of that name, whose further arguments must be None or False. Sums and products
    match in either order. `mask` matches only a real tensor of shape [B,1,T].
    """
    for found in _matches(_parsed(formula), value, known):
        yield types.SimpleNamespace(**found)


def match(formula: str, value: Any, **known: Any) -> Any:
    return next(matches(formula, value, **known), None)


def first_match(value: Any, *formulas: str) -> Any:
    return next(filter(None, (match(formula, value) for formula in formulas)), None)


def user_like(formula: str, node: Node, **known: Any) -> tuple[Any, Any]:
    """The node's only user and its match, in which `x` is the node. Both are None if it differs."""
    found = match(formula, node.only_user, x=node, **known)
    return (node.only_user, found) if found else (None, None)


def is_tensor(value: Any) -> bool:
    return isinstance(value, Node) and isinstance(value.example, Tensor)


def is_like(value: Any, node: Node) -> bool:
    """Whether it is a real tensor of the node's shape."""
    return is_tensor(value) and value.shape == node.shape and value.dtype.is_floating_point


def is_mask_for(mask: Node, node: Node) -> bool:
    return len(node.shape) == 3 and mask.shape == (node.shape[0], 1, node.shape[2])


def masked_by(node: Node) -> tuple[Node, Node | None]:
    """The product with a mask, and that mask, if it is the node's only use. Or else the node."""
    product, found = user_like("x * mask", node)
    return (product, found.mask) if found and is_mask_for(found.mask, node) else (node, None)


def terms_of(total: Node) -> list[Any]:
    """What a chain of additions adds up. A partial sum that has another use counts as one term."""
    terms, pending = [], list(total.args[::-1])
    while pending:
        term = pending.pop()
        if isinstance(term, Node) and term.op == "add" and term.only_user:
            pending += term.args[::-1]
        else:
            terms.append(term)
    return terms


@functools.cache
def _parsed(formula: str) -> ast.expr:
    return ast.parse(formula, mode="eval").body


def _matches(pattern: ast.expr, value: Any, known: Bindings) -> Iterator[Bindings]:
    match pattern:
        case ast.Name("_"):
            yield known
        case ast.Name(name) if name in known:
            if known[name] == value:
                yield known
        case ast.Name(name):
            is_mask = is_tensor(value) and value.shape[1:2] == (1,) and len(value.shape) == 3
            if name != "mask" or (is_mask and value.dtype.is_floating_point):
                yield known | {name: value}
        case ast.Tuple(patterns) if isinstance(value, tuple) and len(value) == len(patterns):
            yield from _all_match(patterns, value, known)
        case ast.BinOp(left, op, right) if isinstance(value, Node) and value.op == _OPS[type(op)]:
            yield from _all_match([left, right], value.args, known)
            if value.op in ("add", "mul"):
                yield from _all_match([right, left], value.args, known)
        case ast.Call(ast.Name(op), patterns) if isinstance(value, Node) and value.op == op:
            rest = value.args[len(patterns) :]
            if len(value.args) >= len(patterns) and all(x is None or x is False for x in rest):
                yield from _all_match(patterns, value.args, known)
        case ast.Constant() | ast.UnaryOp() if ast.literal_eval(pattern) == value:
            yield known


def _all_match(patterns: list[ast.expr], values: Any, known: Bindings) -> Iterator[Bindings]:
    if not patterns:
        yield known
        return
    for found in _matches(patterns[0], values[0], known):
        yield from _all_match(patterns[1:], values[1:], found)
