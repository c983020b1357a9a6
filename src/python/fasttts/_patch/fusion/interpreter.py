"""Follows a function's source with stand-ins for its values.

Only statements that cannot reach outside the function are accepted. So a trace can be given up at
any point, and a program can leave any call to the trainer's own code.
"""

import ast
import operator
from typing import TYPE_CHECKING, Any

from torch import Tensor

from fasttts._patch.check.runs import Unsupported
from fasttts._patch.fusion.functions import Callee
from fasttts._patch.fusion.values import OutsideList, Super, Symbol

if TYPE_CHECKING:
    from fasttts._patch.fusion.tracer import Tracer

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda value, values: value in values,
    ast.NotIn: lambda value, values: value not in values,
}
_SINGLETONS = None, True, False, NotImplemented


class Frame:
    def __init__(self, tracer: "Tracer", callee: Callee, variables: dict[str, Any]) -> None:
        self._tracer, self._callee, self._variables = tracer, callee, variables
        self._result: Any = None

    def run(self) -> Any:
        self._block(self._callee.source.node.body)
        return self._result

    def _block(self, statements: list[ast.stmt]) -> ast.stmt | None:
        """Returns the `return`, `break` or `continue` that ended it, if one did."""
        for statement in statements:
            if ending := self._statement(statement):
                return ending
        return None

    def _statement(self, node: ast.stmt) -> ast.stmt | None:
        match node:
            case ast.Expr(value):
                self._value(value)
            case ast.Assign(targets, value):
                found = self._value(value)
                for target in targets:
                    self._assign(target, found)
            case ast.AugAssign(ast.Name(name), op, value):
                self._variables[name] = self._updated(self._variables[name], op, self._value(value))
            case ast.If(test, body, otherwise):
                return self._block(body if self._is_true(test) else otherwise)
            case ast.For(target, values, body, []):
                for each in self._tracer.entries(self._value(values)):
                    self._assign(target, each)
                    if isinstance(ending := self._block(body), ast.Return):
                        return ending
                    if isinstance(ending, ast.Break):
                        break
            case ast.Assert(test) if self._is_true(test):
                pass
            case ast.Return(value):
                self._result = self._value(value)
                return node
            case ast.Break() | ast.Continue():
                return node
            case ast.Pass() | ast.AnnAssign(ast.Name(), value=None):
                pass
            case _:
                raise self._refusal(node)
        return None

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self._variables[name] = value
            case ast.Tuple(targets) | ast.List(targets):
                values = list(self._tracer.entries(value))
                for index, each in enumerate(targets):
                    if isinstance(each, ast.Starred):
                        stop = len(values) - (len(targets) - index - 1)
                        values[index:stop] = [values[index:stop]]
                for each, part in zip(targets, values, strict=True):
                    self._assign(each.value if isinstance(each, ast.Starred) else each, part)
            case ast.Subscript(owner, key) if type(found := self._value(owner)) in (list, dict):
                found[self._value(key)] = value
            case _:
                raise self._refusal(target, "it writes to")

    def _updated(self, old: Any, op: ast.operator, value: Any) -> Any:
        if isinstance(old, list):
            if isinstance(old, OutsideList) or not isinstance(op, ast.Add):
                raise Unsupported("it changes a list that it did not make")
            old.extend(self._tracer.entries(value))
            return old
        result = self._operate(op, old, value)
        is_tensor = isinstance(old, Symbol) and isinstance(old.node.example, Tensor)
        return self._tracer.tensors.write(old, result) if is_tensor else result

    def _value(self, node: ast.AST | None) -> Any:
        match node:
            case None:
                return None
            case ast.Constant(value):
                return value
            case ast.Name(name) if name in self._variables:
                return self._variables[name]
            case ast.Name(name):
                return self._callee.variable(name, self._tracer.guards)
            case ast.Attribute(owner, name):
                return self._tracer.attribute(self._value(owner), name)
            case ast.Subscript(owner, index):
                return self._tracer.entry(self._value(owner), self._value(index))
            case ast.Slice(start, stop, step):
                return slice(self._value(start), self._value(stop), self._value(step))
            case ast.Tuple(entries):
                return tuple(self._values(entries))
            case ast.List(entries):
                return self._values(entries)
            case ast.Dict(keys, values) if None not in keys:
                return {self._value(k): self._value(v) for k, v in zip(keys, values, strict=True)}
            case ast.ListComp(entry, loops) | ast.GeneratorExp(entry, loops):
                return Frame(self._tracer, self._callee, dict(self._variables))._each(entry, loops)
            case ast.Call(ast.Name("super"), [], []):
                owner = self._variables[self._callee.source.parameters[0]]
                return Super(self._value(ast.Name("__class__")).value, owner)
            case ast.Call(function, args, keywords):
                callee, given = self._value(function), self._values(args)
                options: dict[str, Any] = {}
                for each in keywords:
                    value = self._value(each.value)
                    options.update({each.arg: value} if each.arg else value)
                return self._tracer.call(callee, given, options)
            case ast.NamedExpr(target, value):
                self._assign(target, found := self._value(value))
                return found
        return self._computed(node)

    def _computed(self, node: ast.AST) -> Any:
        match node:
            case ast.IfExp(test, first, second):
                return self._value(first if self._is_true(test) else second)
            case ast.UnaryOp(ast.Not(), operand):
                return not self._is_true(operand)
            case ast.UnaryOp(op, operand):
                return self._operate(op, self._value(operand))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._operate(op, self._value(left), self._value(right))
            case ast.Compare(left, [op, *ops], [right, *rest]):
                first, second = ast.Compare(left, [op], [right]), ast.Compare(right, ops, rest)
                return self._is_true(first) and self._is_true(second)
            case ast.BoolOp(op, [*firsts, last]):
                for each in firsts:
                    value = self._value(each)
                    if bool(self._tracer.concrete(value)) == isinstance(op, ast.Or):
                        return value
                return self._value(last)
        raise self._refusal(node)

    def _values(self, nodes: list[ast.expr]) -> list[Any]:
        found: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                found += self._tracer.entries(self._value(node.value))
            else:
                found.append(self._value(node))
        return found

    def _each(self, entry: ast.expr, loops: list[ast.comprehension]) -> list[Any]:
        if not loops:
            return [self._value(entry)]
        found = []
        for value in self._tracer.entries(self._value(loops[0].iter)):
            self._assign(loops[0].target, value)
            if all(map(self._is_true, loops[0].ifs)):
                found += self._each(entry, loops[1:])
        return found

    def _is_true(self, node: ast.expr) -> bool:
        return bool(self._tracer.concrete(self._value(node)))

    def _operate(self, op: ast.AST, *operands: Any) -> Any:
        if isinstance(op, ast.Is | ast.IsNot):
            if not any(each is known for each in operands for known in _SINGLETONS):
                raise Unsupported("it asks whether two objects are the same")
            first, second = (
                self._tracer.concrete(each) if _is_flag(each) else each for each in operands
            )
            return (first is second) == isinstance(op, ast.Is)
        return self._tracer.tensors.operate(_OPERATORS[type(op)], *operands)

    def _refusal(self, node: Any, verb: str = "it runs") -> Unsupported:
        text = ast.unparse(node).partition("\n")[0]
        return Unsupported(f"{verb} `{text}` in {self._callee.source.name}")


def _is_flag(value: Any) -> bool:
    """Whether it is the outcome of comparing sizes."""
    return isinstance(value, Symbol) and isinstance(value.node.example, bool)
