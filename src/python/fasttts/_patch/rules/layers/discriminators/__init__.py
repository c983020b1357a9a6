"""The rules that remove work from discriminators.

Each chain of convolutions whose activations are returned as feature maps becomes one `Stack`.
"""

import dataclasses
from typing import Any

from fasttts._patch.fusion.graph import Graph, Node, ancestors_of
from fasttts._patch.fusion.operators import RANDOM
from fasttts._patch.fusion.site import Fusion
from fasttts._patch.rules.layers.convolutions import slope_of
from fasttts._patch.rules.layers.discriminators import pairs, passes
from fasttts._patch.rules.layers.discriminators.chain import Layer
from fasttts._patch.rules.layers.discriminators.stack import Operands, Stack

_WEIGHTS = "parameter", "normed_weight", "spectral_weight"
_MAY_DIFFER = RANDOM | {"dropout", "parameter", "spectral_weight"}


def _chain_from(conv: Node) -> list[tuple[Node, Node]]:
    """Each convolution with its activation. The last stands for its own."""
    chain: list[tuple[Node, Node]] = []
    while all(each is None or each.op in _WEIGHTS for each in conv.args[1:3]):
        activation = conv.only_user
        users = activation.users if activation and slope_of(activation) is not None else []
        following = [x for x in users if x.op == "conv" and x.args[0] is activation]
        if activation is None or len(following) != 1:
            return [*chain, (conv, conv)]
        chain.append((conv, activation))
        conv = following[0]
    return []


def _make_stacks(graph: Graph) -> None:
    """Whichever of these rules comes first makes them. That is no gain by itself."""
    before = graph.rewrites
    sources = [node for node in graph.nodes if node.op == "argument"]
    for first in graph.each("conv"):
        chain = _chain_from(first)
        if not any(result.escapes for _, result in chain[:-1]):
            continue
        convs, results = zip(*chain, strict=True)
        layers = (Layer._make((*c.args[3:], 1.0 if c is r else slope_of(r))) for c, r in chain)
        weights, biases = ([conv.args[index] for conv in convs] for index in (1, 2))
        found = ancestors_of([each for each in weights + biases if each])
        parameters = [each for each in found if each.op == "parameter"]
        given = Operands([first.args[0]], weights, biases, parameters, sources)
        example = tuple(each.example for each in results)
        node = graph.add("discriminator", Stack((*layers,), first.dtype), *given, example=example)
        for index, result in enumerate(results):
            graph.replace(result, graph.item(node, index))
    graph.rewrites = before


def _join(graph: Graph) -> None:
    """Spectral norm gives each call a weight of its own, so those calls are never joined."""
    _make_stacks(graph)
    unpaired: dict[Any, Node] = {}
    for node in graph.each("discriminator"):
        own = Operands(*node.args)
        key = node.function, own.inputs[0].shape, *own.weights, *own.biases
        if (first := unpaired.pop(key, None)) is None or node.depends_on(first):
            unpaired[key] = node
            continue
        given = own._replace(inputs=Operands(*first.args).inputs + own.inputs)
        example = first.example + node.example
        joined = graph.add("discriminator", node.function, *given, example=example)
        for offset, each in ((0, first), (len(own.weights), node)):
            for user in list(each.users):
                graph.replace(user, graph.item(joined, offset + user.args[1]))


def change_stack(graph: Graph, node: Node, **options: Any) -> None:
    stack: Any = node.function
    graph.change(node, function=dataclasses.replace(stack, **options))


def _skip_gradients(graph: Graph) -> None:
    _make_stacks(graph)
    for node in graph.each("discriminator"):
        change_stack(graph, node, may_skip=True)


def _reuse(graph: Graph) -> None:
    _make_stacks(graph)
    for node in graph.each("discriminator"):
        own = Operands(*node.args)
        is_repeatable = all(each.op not in _MAY_DIFFER for each in ancestors_of(own.inputs))
        if is_repeatable and all(each.op != "spectral_weight" for each in own.weights):
            change_stack(graph, node, reuse=passes.Reuse())


FUSIONS = (
    Fusion(pairs.RULE, "takes real and generated audio as one batch", _join),
    Fusion(
        "discriminator_gradients",
        "skips its weights' gradients in the generator's turn, if those are thrown away",
        _skip_gradients,
    ),
    Fusion("discriminator_reuse", "reuses its last pass if it is given the same audio", _reuse),
)
