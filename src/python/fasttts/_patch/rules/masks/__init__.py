"""Masks whose size is read from `lengths.max()`, where a tensor's shape gives the same."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from fasttts._patch.edits import Edits, Rule
from fasttts._patch.rules.masks.site import Mask, Unread
from fasttts._patch.source import Function

_LAYOUT = {"to", "type", "type_as", "float", "half", "bool", "unsqueeze", "expand", "permute"}
_TRIMS = {"pad_packed_sequence", "narrow", "max"}


def _root_of(node: ast.AST) -> str:
    """The variable in an expression such as `x`, `batch["mel"]` or `outputs[0].data`, or ""."""
    match node:
        case ast.Subscript(value, ast.Constant()) | ast.Attribute(value, "data"):
            return _root_of(value)
    return getattr(node, "id", "")


def _lengths_of(function: Function, node: ast.AST) -> ast.expr | None:
    """The argument of a call that may make a mask, and is given no size."""
    match node:
        case ast.Call(ast.Name() | ast.Attribute(ast.Name()), [lengths, *rest], []):
            name = function.source.name_of(node.func)
            if (
                all(isinstance(each, ast.Constant) and each.value is None for each in rest)
                and _root_of(lengths) in function.parameters
                and name.partition(".")[0] not in ("torch", *function.parameters)
                and re.search("mask|pad|len|seq", name.rpartition(".")[2], re.IGNORECASE)
                and name != "len"
            ):
                return lengths
    return None


def _laid_out(function: Function, node: ast.AST) -> ast.AST:
    """The widest expression around a mask that only inverts it, or changes its type or axes."""
    while True:
        match parent := function.parents.get(node):
            case ast.UnaryOp(ast.Invert()):
                node = parent
            case ast.Attribute(attr=name) if name in _LAYOUT:
                node = function.parents[parent]
            case ast.Call(args=[first, *_]) if first is node and (
                function.source.name_of(parent.func) == "torch.unsqueeze"
            ):
                node = parent
            case ast.Subscript(value, index) if value is node and (
                re.fullmatch(r"\(?((:|None)(, )?)+\)?", ast.unparse(index))
            ):
                node = parent
            case _:
                return node


def _holders_of(function: Function, call: ast.AST) -> list[ast.AST]:
    """The expressions that are this mask, in order. There are none if its size is used."""
    found = [_laid_out(function, call)]
    match statement := function.parents[found[0]]:
        case ast.Assign([ast.Name(name)]):
            end = statement.end_lineno or 0
            for use in sorted(function.uses_of(name), key=lambda each: each.lineno):
                if use.lineno > end and use in function.parents:
                    found.append(_laid_out(function, use))
            own = {function.parents[each] for each in found}
            if any(function.parents.get(n) not in own for n in function.uses_of(name, ast.Store)):
                return []
            for each in found:
                is_size = getattr(function.parents[each], "attr", "") in ("size", "shape")
                if is_size and function.statement_of(each) not in own:
                    return []
    return found


def _broadcast_with(function: Function, mask: ast.AST) -> ast.expr | None:
    match function.parents[mask]:
        case ast.BinOp(left, ast.Mult(), right):
            return right if left is mask else left
        case ast.AugAssign(target, ast.Mult()):
            return target
        case ast.Call(ast.Attribute(tensor, "masked_fill" | "masked_fill_"), [first, *_]):
            return tensor if first is mask else None
    return None


def _always_follows(function: Function, first: ast.stmt, second: ast.stmt) -> bool:
    owner = function.parents[first]
    blocks = (each for each in vars(owner).values() if isinstance(each, list))
    exits = (n for n in function.nodes if isinstance(n, ast.Return | ast.Continue | ast.Break))
    return any(first in block and second in block for block in blocks) and not any(
        first.lineno < each.lineno < second.lineno for each in exits
    )


def _partners_of(function: Function, call: Any) -> Iterator[tuple[ast.expr, Mask]]:
    """Gives an expression whose shape has the mask's size, with the site that is to use it."""
    start, lengths = function.statement_of(call), _root_of(call.args[0])
    for mask in _holders_of(function, call):
        meeting = function.statement_of(mask)
        if not _always_follows(function, start, meeting):
            continue
        if meeting is start and (memory := _attended_with(function, mask)):
            yield memory, Mask(is_operand=True, axis=1)
        if (other := _broadcast_with(function, mask)) is None:
            continue
        is_operand = bool(_root_of(other))
        match other:
            case ast.Call(ast.Attribute(ast.Name(own)), [_], []) if own == function.parameters[0]:
                other = other.args[0]  # One of its layers is applied to the tensor first.
        name = _root_of(other)
        if name not in function.parameters or (name == lengths and other is call.args[0]):
            continue
        between = [
            n for n in function.nodes if start.lineno <= vars(n).get("lineno", 0) < meeting.lineno
        ]
        stores = (n for n in between if isinstance(getattr(n, "ctx", None), ast.Store))
        is_operand = is_operand and name not in map(_root_of, stores)
        # A tensor that is computed in between must not have been cut to the longest length.
        is_cut = len(function.uses_of(lengths)) > 1 or not function.calls.isdisjoint(_TRIMS)
        if is_operand or not is_cut:
            yield ast.parse(ast.unparse(other), mode="eval").body, Mask(is_operand)


def _attended_with(function: Function, mask: ast.AST) -> ast.expr | None:
    """Tacotron 2's memory, if the mask goes with it to the method that projects it to keys."""
    call = function.parents[mask]
    call = function.parents[call] if isinstance(call, ast.keyword) else call
    if not (isinstance(call, ast.Call) and call.args and isinstance(call.args[0], ast.Name)):
        return None
    for method in function.reached[1:]:
        if method.name.endswith(f".{function.source.called_by(call)}") and method.parameters[1:]:
            keys = (n for n in method.nodes if method.source.called_by(n) == "memory_layer")
            if any(ast.unparse(n).endswith(f"({method.parameters[1]})") for n in keys):
                return call.args[0]
    return None


def _longest_of(function: Function, node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Call(ast.Attribute(ast.Call(ast.Attribute(lengths, "max"), [], []), "item")):
            return lengths
        case ast.Call(ast.Attribute(ast.Call(maximum, [lengths], []), "item")):
            return lengths if function.source.name_of(maximum) == "torch.max" else None
    return None


def _is_ignored(function: Function, name: str) -> bool:
    """Whether a variable is only returned, in a tuple that `forward` unpacks and does not use."""
    uses = function.uses_of(name)
    inputs = function.parents.get(uses[0]) if len(uses) == 1 else None
    if not (
        isinstance(inputs, ast.Tuple) and isinstance(function.statement_of(inputs), ast.Return)
    ):
        return False
    for other in function.source.functions:
        if other.owner is function.owner and other.name.endswith(".forward"):
            for use in (n for given in other.parameters[1:2] for n in other.uses_of(given)[:1]):
                match other.parents.get(use):
                    case ast.Assign([ast.Tuple(names)]) if len(names) == len(inputs.elts):
                        unpacked = names[inputs.elts.index(uses[0])]
                        return isinstance(unpacked, ast.Name) and not other.uses_of(unpacked.id)
    return False


def _find(edits: Edits) -> None:
    for function in edits.source.functions:
        for node in function.nodes:
            if isinstance(node, ast.Assign) and (lengths := _longest_of(function, node.value)):
                if _is_ignored(function, getattr(node.targets[0], "id", "")):
                    edits.rewrite(function, Unread(), node.value, "_site.longest(x)", x=lengths)
            elif isinstance(node, ast.Call) and (lengths := _lengths_of(function, node)):
                for partner, site in _partners_of(function, node):
                    given = {"make": node.func, "lengths": lengths, "rest": node.args[1:]}
                    code = "_site.mask(make, lengths, partner, rest)"
                    edits.rewrite(function, site, node, code, partner=partner, **given)
                    break


RULE = Rule("masks", rb"(?i)(mask|pad|len|seq)\w*\s*\(|\bmax\b", _find, is_general=True)
