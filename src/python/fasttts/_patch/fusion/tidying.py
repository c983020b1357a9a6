"""Rewrites that come before and after those of the rules."""

import collections
from typing import Any

import torch
from torch import Tensor

from fasttts._patch.fusion.graph import Graph, Node, leaves_of, mapped, nodes_in
from fasttts._patch.fusion.operators import RANDOM
from fasttts._patch.fusion.patterns import is_tensor

_NEVER_SHARED = RANDOM | {"dropout", "spectral_weight", "store", "expect", ""}
_NEVER_SHARED |= {"conv", "conv_transpose", "linear"}  # Each may have a backward pass of its own.


def constant_of(value: Any) -> float | None:
    """The number that a scalar is, or that all of a tensor's elements are."""
    match value:
        case int() | float():
            return value
        case Node("zeros" | "zeros_like" | "new_zeros"):
            return 0
        case Node("ones" | "ones_like" | "new_ones"):
            return 1
        case Node("to", (x, _)):
            return constant_of(x)
        case Node("exp" | "sum" as op, (x, *_)) if constant_of(x) == 0:
            return int(op == "exp")
    return None


def simplify(graph: Graph) -> None:
    """Removes sums with zero, products with one, and work that is done twice.

    What the caller is given stays a tensor of its own.
    """
    seen: dict[Any, Node] = {}
    for node in graph.nodes:
        if not node.users or node.escapes or node.op in _NEVER_SHARED:
            continue
        if node.op in ("add", "mul"):
            for kept, other in (node.args, node.args[::-1]):
                is_neutral = constant_of(other) == (node.op == "mul")
                if is_neutral and is_tensor(kept) and kept.shape == node.shape and node.users:
                    graph.replace(node, kept)
        if node.users:
            given = node.args, node.options
            form = repr(mapped(type, given))
            first = seen.setdefault((node.function, form, *leaves_of(given)), node)
            if first is not node and first.users:
                graph.replace(node, first)


def split_once(graph: Graph) -> None:
    """Slices that share out a tensor's channels become one split, whose gradient is one `cat`."""
    parts = collections.defaultdict(list)
    for node in graph.each("channels"):
        parts[node.args[0]].append(node)
    for whole, found in parts.items():
        found.sort(key=lambda node: node.args[1])
        bounds = [0, *(bound for node in found for bound in node.args[1:3]), whole.shape[1]]
        # Autograd lets a caller write to a slice, but not to one result of a split.
        is_allowed = all(node.args[3] or not node.escapes for node in found)
        if len(found) > 1 and bounds[::2] == bounds[1::2] and is_allowed:
            sizes = [node.shape[1] for node in found]
            split = graph.add("split", Tensor.split_with_sizes, found[0].args[0], sizes, 1)
            for index, node in enumerate(found):
                graph.replace(node, graph.item(split, index))


def dropouts_in(graph: Graph) -> int:
    """A rewrite must not add to this, or two masks would stand for one."""
    rates = (
        node.options.get(name) for node in graph.nodes for name in ("dropout", "input_dropout")
    )
    return sum(map(bool, rates)) + sum(node.op == "dropout" for node in graph.nodes)


def layouts_of(graph: Graph) -> list[tuple[int, ...] | None]:
    return [_order_of(node.example) for node in nodes_in(graph.result)]


def restore_layouts(graph: Graph, layouts: list[tuple[int, ...] | None]) -> None:
    """Gives each result the order in memory that it had, since the caller may take a view of it."""
    for node, order in zip(list(nodes_in(graph.result)), layouts, strict=True):
        if order is not None and node.users and not _has_order(node.example, order):
            graph.replace(node, graph.add("", _in_order, node, order))


def _order_of(value: Any) -> tuple[int, ...] | None:
    """The axes of a dense tensor, from the outermost in memory."""
    if not isinstance(value, Tensor):
        return None
    order = tuple(sorted(range(value.dim()), key=lambda axis: -value.stride()[axis]))
    return order if _has_order(value, order) else None


def _has_order(x: Tensor, order: tuple[int, ...]) -> bool:
    return x.permute(order).is_contiguous()


def _in_order(x: Tensor, order: tuple[int, ...]) -> Tensor:
    return torch.empty_permuted(x.shape, order, dtype=x.dtype, device=x.device).copy_(x)
