"""What the rules take from a convolution, or from the dropout after one."""

from typing import Any

import torch

from fasttts._patch.fusion.graph import Graph, Node

CONVOLUTIONS = "conv", "conv_transpose"


def has_free_bias(node: Node) -> bool:
    """Whether it is a convolution whose bias the one layer that follows could add instead."""
    return node.op in CONVOLUTIONS and node.args[2] is not None and len(node.users) == 1


def without_bias(graph: Graph, conv: Node) -> tuple[Node, Node | None]:
    """PyTorch adds a convolution's bias, and sums its gradient, in passes of their own."""
    x, weight, bias, *options = conv.args
    return graph.add(conv.op, conv.function, x, weight, None, *options, example=conv.example), bias


def bias_taken(graph: Graph, node: Node) -> tuple[Node, Node | None]:
    return without_bias(graph, node) if has_free_bias(node) else (node, None)


def dropout_before(node: Node) -> tuple[Node, float]:
    """The input and the probability of a dropout that has one use. Or else the node, and 0."""
    return node.args if node.op == "dropout" and node.only_user else (node, 0.0)


def dropout_after(node: Node) -> tuple[Node, float]:
    """The dropout that is the node's only use, and its probability. Or else the node, and 0."""
    user = node.only_user
    return (user, user.args[1]) if user and user.op == "dropout" else (node, 0.0)


def type_needed(node: Node) -> torch.dtype:
    """Its own type, unless all its users are convolutions that autocast would round it for."""
    types = {user.dtype if user.op in CONVOLUTIONS else node.dtype for user in node.users}
    return types.pop() if len(types) == 1 else node.dtype


def slope_of(node: Node) -> Any:
    """That of a ReLU or a leaky ReLU which `bias_leaky_relu` can compute, or else None."""
    match node:
        case Node("relu"):
            return 0.0
        case Node("leaky_relu", (_, int() | float() as slope)) if 0 <= slope < 1:
            return float(slope)
    return None
