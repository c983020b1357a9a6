"""The bias, residual, leaky ReLU and mask that follow a convolution."""

from fasttts._layers.leaky_relu import bias_leaky_relu
from fasttts._patch.fusion.graph import Graph, Node
from fasttts._patch.fusion.patterns import is_like, masked_by, user_like
from fasttts._patch.fusion.site import Fusion
from fasttts._patch.rules.layers.convolutions import CONVOLUTIONS, slope_of, without_bias


def _rewrite(graph: Graph) -> None:
    for conv in graph.each(*CONVOLUTIONS):
        if conv.args[2] is not None:
            _fuse(graph, conv)


def _fuse(graph: Graph, conv: Node) -> None:
    total, found = user_like("x + residual", conv)
    total, residual = (
        (total, found.residual) if found and is_like(found.residual, conv) else (conv, None)
    )
    # The backward pass keeps the activation, so the caller must not be free to write to it.
    activations = (each for each in total.users if slope_of(each) is not None)
    activation = next((each for each in activations if _is_safe_to_keep(each)), None)
    keeps_sum = activation is not None and len(total.users) > 1
    last, mask = (activation, None) if keeps_sum else masked_by(activation or total)
    assert last is not None
    if last.dtype != total.dtype or (activation and not _is_safe_to_keep(last)):
        last, mask = activation or total, None
    if last is conv:
        return
    given = *without_bias(graph, conv), residual, mask
    slope = slope_of(activation) if activation else 1.0
    fused = graph.add("bias_leaky_relu", bias_leaky_relu, *given, slope=slope, return_sum=keeps_sum)
    graph.replace(last, graph.item(fused, 0) if keeps_sum else fused)
    if keeps_sum:
        graph.replace(total, graph.item(fused, 1))


def _is_safe_to_keep(node: Node) -> bool:
    return not node.escapes or any(user.op in CONVOLUTIONS for user in node.users)


FUSION = Fusion(
    "vocoder",
    "adds each convolution's bias, residual and activation in one pass",
    _rewrite,
    frozenset({"leaky_relu"}),
)
