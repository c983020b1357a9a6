"""What a function does with a number that it reads from a tensor."""

import ast
from typing import Any

from fasttts._patch.source import Function

_GATHERS = "force_gatherable"
"""ESPnet's function, which turns each number into a tensor of float32 on the device."""


def read_by(node: ast.AST) -> ast.expr | None:
    """The tensor of `x.item()`, `x.detach().cpu().item()` and the like."""
    match node:
        case ast.Call(ast.Attribute(tensor, "item"), [], []):
            while True:
                match tensor:
                    case ast.Call(ast.Attribute(inner, "detach" | "cpu"), [], []):
                        tensor = inner
                    case ast.Attribute(inner, "data"):
                        tensor = inner
                    case _:
                        return tensor
    return None


class Flow:
    """Follows a number through a function, to see that it is only collected and returned."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._seen: set[str] = set()
        self.is_returned = self.is_gathered = False

    def only_collects(self, node: ast.AST, is_inside: bool) -> bool:
        """`is_inside` says whether the node is a list or dictionary that holds the number."""
        parent, called_by = self._function.parents.get(node), self._function.source.called_by
        match parent:
            case ast.Return():
                self.is_returned = True
                return is_inside
            case ast.Tuple():
                return self.only_collects(parent, is_inside)
            case ast.List() | ast.ListComp() | ast.DictComp() if node is not vars(parent).get(
                "key"
            ):
                return self.only_collects(parent, True)
            case ast.Dict() if node in parent.values:
                return self.only_collects(parent, True)
            case ast.keyword():
                call = self._function.parents[parent]
                return self._is_argument_of(call)
            case ast.Call() if node in parent.args and called_by(parent) == _GATHERS:
                self.is_gathered = self.is_returned = True
                return True
            case ast.Call() if node in parent.args:
                return self._is_argument_of(parent)
            case ast.Assign([ast.Name(name)]):
                return self._variable_only_collects(name, is_inside)
            case ast.Assign([ast.Subscript(ast.Name(name))]):
                return self._variable_only_collects(name, True)
            case ast.AugAssign(ast.Name(name), ast.Add()) if is_inside:
                return self._variable_only_collects(name, True)
            case (
                ast.Subscript(ctx=ast.Store()) | ast.Attribute(attr="append" | "extend" | "update")
            ):
                return is_inside and node is parent.value
        return False

    def _is_argument_of(self, call: ast.AST) -> bool:
        match call:
            case ast.Call(ast.Name("dict")):
                return self.only_collects(call, True)
            case ast.Call(ast.Attribute(ast.Name(name), "append" | "extend" | "update")):
                return self._variable_only_collects(name, True)
        return False

    def _variable_only_collects(self, name: str, is_inside: bool) -> bool:
        if name in self._seen:
            return True
        self._seen.add(name)
        function = self._function
        bindings = [function.parents.get(each) for each in function.uses_of(name, ast.Store)]
        is_shared = any(
            name in n.names for n in function.nodes if isinstance(n, ast.Global | ast.Nonlocal)
        )
        if not bindings or is_shared or name in function.parameters:
            return False
        if not is_inside and any(isinstance(each, ast.AugAssign) for each in bindings):
            return False
        if is_inside and not all(map(self._makes_container, bindings)):
            return False  # Other code may hold the same list.
        return all(self.only_collects(each, is_inside) for each in function.uses_of(name))

    def _makes_container(self, binding: Any) -> bool:
        if isinstance(binding, ast.Tuple):
            binding = self._function.parents[binding]
        value = getattr(binding, "value", None)
        values: Any = value.elts if isinstance(value, ast.Tuple) else [value]
        return self._function.source.called_by(values[0]) == _GATHERS or all(
            isinstance(each, ast.List | ast.Dict | ast.ListComp | ast.DictComp | ast.Constant)
            or self._function.source.called_by(each) in ("list", "dict", "OrderedDict")
            for each in values
        )


def names_in(node: ast.AST) -> set[str]:
    """The variables in an expression, apart from those of which it only reads a value or a size."""
    if read_by(node) or getattr(node, "attr", "") in ("shape", "size", "dtype", "device"):
        return set()
    inner = (names_in(each) for each in ast.iter_child_nodes(node))
    return {node.id} if isinstance(node, ast.Name) else set().union(*inner)


def parts_of_result(function: Function) -> set[str]:
    """The variables from which the tensors that it returns are computed."""
    returned = (n.value for n in function.nodes if isinstance(n, ast.Return) and n.value)
    names: set[str] = set().union(*map(names_in, returned))
    flows = [
        (names_in(target), names_in(node.value))
        for node in function.nodes
        if isinstance(node, ast.Assign | ast.AugAssign)
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
    ]
    while new := {name for bound, used in flows if bound & names for name in used} - names:
        names |= new
    return names


def may_change(function: Function, tensor: ast.AST) -> bool:
    """Whether it could be written to in place, here or by the caller, as in `loss /= 2`."""
    if not isinstance(tensor, ast.Name):
        return not isinstance(tensor, ast.BinOp)
    bindings = [function.parents.get(each) for each in function.uses_of(tensor.id, ast.Store)]
    is_new = all(isinstance(getattr(each, "value", 0), ast.Call | ast.BinOp) for each in bindings)
    if not bindings or not is_new or not all(isinstance(each, ast.Assign) for each in bindings):
        return True
    for use in function.uses_of(tensor.id):
        match function.parents.get(use):
            case ast.BinOp() | ast.AugAssign() | ast.Attribute(attr="item"):
                continue
        return True
    return False
