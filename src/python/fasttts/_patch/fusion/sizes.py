"""Finds the sizes that are the same in every call, such as a convolution's channels."""

from torch import Tensor

from fasttts._patch.fusion.graph import Node
from fasttts._patch.fusion.operators import ELEMENTWISE, MAKERS

Sources = frozenset[Node] | None
"""A size is fixed if the channels of these arguments are. None means that it may vary."""

_FIXED: Sources = frozenset()


class FixedSizes:
    def __init__(self) -> None:
        self._axes: dict[Node, list[Sources]] = {}
        self._is_static: set[Node] = set()

    def of(self, node: Node, axis: int) -> Sources:
        return self._axes[node][axis]

    def note(self, node: Node) -> None:
        is_number = node.op != "size" and isinstance(
            node.example, int | float
        )  # It is from `item`.
        if node.op != "argument" and not is_number and self._is_static.issuperset(node.inputs):
            self._is_static.add(node)
        if isinstance(node.example, Tensor) and node not in self._axes:
            is_static = node in self._is_static
            self._axes[node] = [_FIXED] * len(node.shape) if is_static else self._inferred(node)

    def _inferred(self, node: Node) -> list[Sources]:
        rank = len(node.shape)
        found: list[Sources] = [None] * rank
        match node:
            case Node("argument"):
                found[1:2] = [frozenset({node})] if rank > 2 else found[1:2]
                return [_FIXED if n == 1 else x for n, x in zip(node.shape, found, strict=True)]
            case Node("conv" | "conv_transpose", (_, weight, *_)) if weight in self._is_static:
                found[1] = _FIXED if rank == len(weight.shape) else None
            case Node("channels"):
                found[1] = _FIXED
            case Node("getitem", (Node("spline", (x, *_)), _)):
                return self._axes[x]
            case Node("permute", (x, order)):
                return [self._axes[x][axis] for axis in order]
            case Node("cat", (parts, axis)) if all(len(each.shape) == rank for each in parts):
                found = self._broadcast(node, parts)
                found[axis] = _of_all([self._axes[each][axis] for each in parts])
            case Node("sum" | "mean", (x, tuple(axes), True)):
                return [_FIXED if axis in axes else self._axes[x][axis] for axis in range(rank)]
            case Node(op, (*_, tuple(sizes))) if op in MAKERS or op == "reshape":
                return [_FIXED if isinstance(n, int) and n >= 0 else None for n in sizes]
            case Node(op) if op in ELEMENTWISE:
                return self._broadcast(node, [x for x in node.inputs if x in self._axes])
        return found

    def _broadcast(self, node: Node, operands: list[Node]) -> list[Sources]:
        """One operand that has the result's size decides it, unless that size is 1."""
        found = []
        for axis in range(-len(node.shape), 0):
            size, present = node.shape[axis], [x for x in operands if len(x.shape) >= -axis]
            given = [self._axes[x][axis] for x in present if x.shape[axis] == size]
            fixed = [each for each in given if each is not None]
            found.append(_of_all(given) if size == 1 else min(fixed, key=len, default=None))
        return found


def _of_all(given: list[Sources]) -> Sources:
    fixed = [each for each in given if each is not None]
    return frozenset().union(*fixed) if len(fixed) == len(given) else None
