"""The padding before a convolution, and the bias, residual, leaky ReLU and mask that follow it."""

from torch.nn import functional

from fasttts._layers.leaky_relu import bias_leaky_relu
from fasttts._patch.fusion.graph import Graph, Node
from fasttts._patch.fusion.patterns import is_like, masked_by, user_like
from fasttts._patch.fusion.site import Fusion
from fasttts._patch.rules.layers.convolutions import (
    CONVOLUTIONS,
    dropout_after,
    slope_of,
    type_needed,
    without_bias,
)


def _rewrite(graph: Graph) -> None:
    for conv in graph.each("conv"):
        _take_padding(graph, conv)
    for conv in graph.each(*CONVOLUTIONS):
        if conv.args[2] is not None:
            _fuse(graph, conv)


def _take_padding(graph: Graph, conv: Node) -> None:
    match conv.args:
        case (Node("pad", (x, [int(n), m, *rest])) as pad, weight, bias, stride, (own,), *options):
            if n == m >= 0 and all(each == 0 for each in rest) and not pad.options:
                graph.change(conv, (x, weight, bias, stride, (own + n,), *options))


def _fuse(graph: Graph, conv: Node) -> None:
    total, found = user_like("x + residual", conv)
    residual = found.residual if found and is_like(found.residual, conv) else None
    total = total if residual else conv
    activations = (each for each in total.users if slope_of(each) is not None)
    activation = next(filter(_is_safe_to_keep, activations), None)
    slope = slope_of(activation) if activation else 1.0
    keeps_sum = activation is not None and len(total.users) > 1

    # A mask has the same effect before a dropout as after it.
    dropped, dropout = dropout_after(activation or total)
    last, mask = masked_by(dropped)
    can_mask = not keeps_sum and type_needed(last) == total.dtype
    if not (mask and can_mask and (activation is None or _is_safe_to_keep(last))):
        last, mask, dropout = activation or total, None, 0.0
    if last is conv:
        return
    given = *without_bias(graph, conv), residual, mask
    fused = graph.add("bias_leaky_relu", bias_leaky_relu, *given, slope=slope, return_sum=keeps_sum)
    result = graph.item(fused, 0) if keeps_sum else fused
    if dropout:
        result = graph.add("dropout", functional.dropout, result, dropout)
    graph.replace(last, result, keeps_dtype=False)
    if keeps_sum:
        graph.replace(total, graph.item(fused, 1))


def _is_safe_to_keep(activation: Node) -> bool:
    """The backward pass keeps the activation, so the caller must not be free to write to it."""
    return not activation.escapes or any(user.op in CONVOLUTIONS for user in activation.users)


FUSION = Fusion(
    "vocoder",
    "adds each convolution's bias, residual and activation in one pass",
    _rewrite,
    frozenset({"leaky_relu"}),
)
