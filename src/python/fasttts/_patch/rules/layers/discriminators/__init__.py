"""The rules that remove work from discriminators.

Each chain of convolutions whose activations are returned as feature maps becomes one `Stack`.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

from fasttts._patch.fusion.graph import Graph, Node, ancestors_of
from fasttts._patch.fusion.operators import RANDOM
from fasttts._patch.fusion.site import Fusion
from fasttts._patch.rules.layers.convolutions import slope_of
from fasttts._patch.rules.layers.discriminators import pairs
from fasttts._patch.rules.layers.discriminators.stack import Layer, Stack

_WEIGHTS = "normed_weight", "spectral_weight"
_MAY_DIFFER = RANDOM | {"dropout", "parameter", "spectral_weight"}


def _chain_from(conv: Node) -> Iterator[tuple[Node, Node]]:
    """Each convolution with its activation. The last may be its own."""
    while all(each is None or each.op in ("parameter", *_WEIGHTS) for each in conv.args[1:3]):
        activation = conv.only_user
        if activation is None or slope_of(activation) is None:
            yield conv, conv
            return
        following = [x for x in activation.users if x.op == "conv" and x.args[0] is activation]
        if len(following) != 1:
            return
        yield conv, activation
        conv = following[0]


def _stacks_in(graph: Graph) -> list[Node]:
    before = graph.rewrites
    sources = [node for node in graph.nodes if node.op == "argument"]
    for first in graph.each("conv"):
        chain = list(_chain_from(first))
        if not any(result.escapes for _, result in chain[:-1]):
            continue
        convs, results = zip(*chain, strict=True)
        layers = tuple(Layer._make((*c.args[3:], 1.0 if c is r else slope_of(r))) for c, r in chain)
        weights, biases = ([conv.args[index] for conv in convs] for index in (1, 2))
        found = ancestors_of([each for each in weights + biases if each])
        parameters = [each for each in found if each.op == "parameter"]
        given = [first.args[0]], weights, biases, parameters, sources
        example = tuple(each.example for each in results)
        stack = graph.add("discriminator", Stack(layers, first.dtype), *given, example=example)
        for index, result in enumerate(results):
            graph.replace(result, graph.item(stack, index))
    graph.rewrites = before  # A stack is no gain by itself.
    return list(graph.each("discriminator"))


def _join(graph: Graph) -> None:
    """Spectral norm gives each call a weight of its own, so those calls are never joined."""
    unpaired: dict[Any, Node] = {}
    for node in _stacks_in(graph):
        (x,), weights, biases = node.args[:3]
        key = node.function, x.shape, *weights, *biases
        if (first := unpaired.pop(key, None)) is None or node.depends_on(first):
            unpaired[key] = node
            continue
        given, example = ([*first.args[0], x], *node.args[1:]), first.example + node.example
        joined = graph.add("discriminator", node.function, *given, example=example)
        for offset, each in ((0, first), (len(weights), node)):
            for user in list(each.users):
                graph.replace(user, graph.item(joined, offset + user.args[1]))


def _set(graph: Graph, node: Node, **options: bool) -> None:
    stack: Any = node.function
    graph.change(node, function=dataclasses.replace(stack, **options))


def _skip_gradients(graph: Graph) -> None:
    for node in _stacks_in(graph):
        _set(graph, node, may_skip=True)


def _reuse(graph: Graph) -> None:
    stacks = _stacks_in(graph)
    for node in stacks:
        is_repeatable = all(each.op not in _MAY_DIFFER for each in ancestors_of(node.args[0]))
        has_twin = any(each is not node and each.args[3] == node.args[3] for each in stacks)
        if is_repeatable and not has_twin and all(x.op != "spectral_weight" for x in node.args[1]):
            _set(graph, node, may_reuse=True)


FUSIONS = (
    Fusion(pairs.RULE, "takes real and generated audio as one batch", _join),
    Fusion(
        "discriminator_gradients",
        "skips its weights' gradients in the generator's turn, if those are thrown away",
        _skip_gradients,
    ),
    Fusion("discriminator_reuse", "reuses its last pass if it is given the same audio", _reuse),
)
