"""Weight norm and autocast's conversion of weights, for all of a graph's convolutions at once."""

import collections
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from fasttts._layers.weight_norm import weight_norm
from fasttts._patch.fusion.graph import Graph, Node, swapped
from fasttts._patch.fusion.site import Fusion
from fasttts._patch.rules.layers.convolutions import CONVOLUTIONS
from fasttts._patch.rules.layers.discriminators.stack import Operands


def _rewrite(graph: Graph) -> None:
    groups: dict[torch.dtype, list[Node]] = collections.defaultdict(list)
    for node in graph.each("normed_weight", "parameter"):
        types = {_type_for(user, node) for user in node.users if user.op != "store"}
        if node.op == "parameter":
            for dtype in types - {node.dtype} if node.dtype.is_floating_point else ():
                groups[dtype].append(node)
        elif node.args[2] == 0 and len(node.shape) > 1:
            groups[types.pop() if len(types) == 1 else node.dtype].append(node)
    for dtype, weights in groups.items():
        # One convolution has two tensors at most, and PyTorch's own operators cost the host less.
        if len(weights) > 2 or any(graph.each("discriminator")):
            _fuse(graph, weights, dtype)


def _type_for(user: Node, weight: Node) -> torch.dtype:
    """The type in which the user computes with it."""
    if user.op in CONVOLUTIONS and weight in user.args[1:3]:
        return user.dtype
    if user.op == "discriminator" and weight in Operands(*user.args).weights:
        return user.example[0].dtype  # type: ignore[no-any-return]
    is_cast = user.op == "to" and user.dtype in (torch.float16, torch.bfloat16)
    return user.dtype if is_cast else weight.dtype


def _fuse(graph: Graph, weights: list[Node], dtype: torch.dtype) -> None:
    pairs = [node.args[:2] if node.op == "normed_weight" else (node, None) for node in weights]
    fused = graph.attempt("weight_norm", weight_norm, *map(list, zip(*pairs, strict=True)), dtype)
    if fused is None:
        return
    for index, node in enumerate(weights):
        new = graph.item(fused, index)
        for user in list(dict.fromkeys(node.users)):
            if user.op == "store" and dtype != node.dtype:
                graph.change(user, (*user.args[:2], *node.args[:2]), function=_store_on_demand)
            elif user.op == "to" and user.dtype == dtype:
                graph.replace(user, new)
            elif node.op == "parameter" and _type_for(user, node) != dtype:
                continue
            elif user.op == "discriminator":  # It is also given the parameters themselves.
                own = Operands(*user.args)
                graph.change(user, (*own._replace(weights=swapped(node, new, own.weights)),))
            else:
                graph.change(user, *swapped(node, new, (user.args, user.options)))


class OnDemand(Tensor):
    """Stands in a module for the float32 weight that weight norm's hook would have left there."""

    v: Tensor
    g: Tensor
    has_graph: bool

    def computed(self) -> Tensor:
        with torch.set_grad_enabled(self.has_graph):
            return torch._weight_norm(self.v, self.g, 0)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = tree_map_only(cls, cls.computed, (args, kwargs or {}))
        return func(*given[0], **given[1])


def _store_on_demand(module: nn.Module, name: str, v: Tensor, g: Tensor) -> None:
    weight = vars(module).get(name)
    if type(weight) is not OnDemand:
        weight = vars(module)[name] = torch.empty(0).as_subclass(OnDemand)
    weight.v, weight.g, weight.has_graph = v, g, torch.is_grad_enabled()


FUSION = Fusion("weights", "normalizes and converts all its weights in a few launches", _rewrite)
