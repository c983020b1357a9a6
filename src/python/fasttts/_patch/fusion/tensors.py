"""Records what a traced function does with tensors and their sizes."""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fasttts._patch.check.runs import Unsupported
from fasttts._patch.fusion import operators
from fasttts._patch.fusion.graph import VIEWS, Graph, Node, ancestors_of, examples_of
from fasttts._patch.fusion.guards import Guards
from fasttts._patch.fusion.sizes import FixedSizes
from fasttts._patch.fusion.values import Bound, Symbol, as_arguments

_ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "pow": "pow"}
_IN_PLACE_OPTION = {"relu": 1, "silu": 1, "mish": 1, "leaky_relu": 2, "elu": 2, "dropout": 3}
"""For each function that takes `inplace`, this is the position of that argument."""
_WHOLE = slice(None)


class Tensors:
    def __init__(self, drops: bool) -> None:
        """Unless it `drops`, dropout is traced as if its probability were zero."""
        self.graph = Graph()
        self.guards = Guards(self.graph)
        self._drops, self._sizes = drops, FixedSizes()
        self._viewed: set[Node] = set()

    def record(self, op: str, function: Any, /, *args: Any, **options: Any) -> Any:
        """Adds a node for arguments that are already in a node's form."""
        node = self.graph.add(op, function, *args, **options)
        for each in (*node.inputs, node):
            self._sizes.note(each)
        if op in VIEWS:
            self._viewed.update(node.inputs[:1])
        if op == "squeeze":  # What it drops depends on the sizes.
            self._expect(self.graph.add("size", Tensor.dim, node), len(node.shape))
        if op in operators.RANDOM:
            self.graph.run_in_order(node)
        if not isinstance(node.example, tuple):
            return Symbol(node)
        count = len(node.example)
        if op in VIEWS:  # How many parts there are may depend on a size.
            self._expect(self.graph.add("size", len, node), count)
        return tuple(self.record("getitem", operator.getitem, node, i) for i in range(count))

    def call(self, name: str, function: Any, args: list[Any], options: dict[str, Any]) -> Any:
        """A torch function or a tensor's method, by its name in `operators.NAMES`."""
        if name in _IN_PLACE_OPTION:
            place = _IN_PLACE_OPTION[name]
            if options.pop("inplace", False) or (len(args) > place and args.pop(place)):
                return self.write(args[0], self.call(name, function, args, options))
        if name == "dropout":
            return self._dropout(*args, **options)
        if name in ("split", "chunk") and (parts := self._parts(name, *args, **options)):
            return parts
        given, named = as_arguments((tuple(args), options))
        if name in operators.CASTS:
            x = given[0].example
            result = function(*examples_of(given), **examples_of(named))
            if result is x:
                return args[0]
            if (
                result.device == x.device
                and result.dtype != x.dtype
                and "memory_format" not in named
            ):
                return self.record("to", Tensor.to, given[0], result.dtype, example=result)
            name = ""
        if "out" in named or named.get("requires_grad"):
            raise Unsupported(f"it calls {name} with `out` or `requires_grad`")
        (op, function, given), named = operators.spelled(name, function, given, named)
        return self.record(op, function, *given, **named)

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        """One of Python's operators."""
        if not any(isinstance(each, Symbol) for each in operands):
            return function(*operands)
        given = as_arguments(operands)
        if any(isinstance(each, Tensor) for each in examples_of(given)):
            return self.record(_ARITHMETIC.get(function.__name__, ""), function, *given)
        is_size = all(each.op == "size" for each in given if isinstance(each, Node))
        return self.record("size" if is_size else "", function, *given)

    def write(self, target: Symbol, result: Symbol) -> Symbol:
        """A write in place becomes a new node, which is right only if no view shares the memory."""
        node = target.node
        if node is result.node:
            return target
        if node.op in VIEWS or node in self._viewed or node.op in ("argument", "parameter"):
            raise Unsupported("it writes in place to a tensor whose memory is shared")
        if node.op.endswith("_weight") or node.shape != result.node.shape:
            raise Unsupported("it writes in place to a weight, or with another shape")
        target.node = self.call("to", Tensor.to, [result, node.dtype], {}).node
        return target

    def attribute(self, x: Symbol, name: str) -> Any:
        if name == "shape":
            return tuple(self._size(x.node, axis) for axis in range(len(x.node.shape)))
        if name in ("dtype", "device", "ndim", "is_cuda"):
            return getattr(x.node.example, name)
        if name == "mT":
            return self.method(x, "transpose", [-2, -1], {})
        if not callable(getattr(Tensor, name, None)):
            raise Unsupported(f"it reads a tensor's `{name}`")
        return Bound(name, x)

    def method(self, x: Symbol, name: str, args: list[Any], options: dict[str, Any]) -> Any:
        if name == "size":
            axis = args[0] if args else options.get("dim")
            return self.attribute(x, "shape") if axis is None else self._size(x.node, axis)
        if name == "dim":
            return len(x.node.shape)
        if name == "item":
            return self.record("", Tensor.item, x.node)
        if name == "zero_":
            return self.write(x, self.call("zeros_like", torch.zeros_like, [x], {}))
        if name.endswith("_") and name[:-1] in operators.ELEMENTWISE - VIEWS:
            return self.write(x, self.method(x, name[:-1], args, options))
        if name not in operators.NAMES:
            raise Unsupported(f"it calls a tensor's `{name}`")
        return self.call(name, getattr(Tensor, name), [x, *args], options)

    def index(self, x: Symbol, index: Any) -> Any:
        index = as_arguments(index if isinstance(index, tuple) else (index,))
        if any(isinstance(each, Tensor) for each in examples_of(index)):
            raise Unsupported("it indexes with a tensor")
        match index:
            case (slice() as items, slice(start=int() | None, stop=int() | None) as part, *rest):
                is_part = items == _WHOLE and part != _WHOLE and part.step is None
                is_part = is_part and all(each in (_WHOLE, ...) for each in rest)
                if is_part and isinstance(channels := self._size(x.node, 1), int):
                    return self._channels(x, *part.indices(channels)[:2], False)
        return self.record("getitem", operator.getitem, x.node, index)

    def concrete(self, symbol: Symbol) -> Any:
        """The value of a size that decides a branch or a loop. Later calls must have the same."""
        if symbol.node.op != "size":
            raise Unsupported("a tensor's values decide what it does")
        self._expect(symbol.node, symbol.node.example)
        return symbol.node.example

    def _expect(self, node: Node, value: Any) -> None:
        if any(each.op == "spectral_weight" for each in ancestors_of([node])):
            raise Unsupported("it tests a size after spectral norm has taken a step")
        self.graph.effects.append(self.graph.add("expect", None, node, value, example=None))

    def _size(self, node: Node, axis: int) -> Any:
        self._sizes.note(node)
        if (sources := self._sizes.of(node, axis)) is None:
            return self.record("size", Tensor.size, node, axis % len(node.shape))
        for each in sources:
            self.guards.sizes[f"{each.args[0].name}.shape[1] == {each.shape[1]}"] = None
        return node.shape[axis]

    def _dropout(self, input: Symbol, p: float = 0.5, training: bool = True) -> Any:
        if not (training and p != 0 and self._drops):
            return input
        return self.record("dropout", functional.dropout, input.node, p)

    def _parts(self, name: str, x: Symbol, *args: Any, **options: Any) -> Any:
        """The parts of a split along the channels, or None for any other split."""
        given = as_arguments([*args, *options.values()])
        if len(given) != 2 or given[1] != 1 or list(options)[-1:] not in ([], ["dim"]):
            return None
        if examples_of(given) != given or not isinstance(self._size(x.node, 1), int):
            return None
        sizes = [each.shape[1] for each in getattr(x.node.example, name)(*given)]
        bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        return tuple(self._channels(x, start, stop, True) for start, stop in bounds)

    def _channels(self, x: Symbol, start: int, stop: int, is_split: bool) -> Any:
        return self.record("channels", channels, x.node, start, stop, is_split)


def channels(x: Tensor, start: int, stop: int, _is_split: bool) -> Tensor:
    return x[:, start:stop]
