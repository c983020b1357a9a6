"""WaveNet's gate, and its residual and skip paths."""

from typing import Any

import torch
from torch import Tensor

from fasttts._layers.gate import wavenet_gate
from fasttts._layers.residual import wavenet_residual
from fasttts._patch.fusion.graph import Graph, Node
from fasttts._patch.fusion.patterns import first_match, is_like, is_tensor, masked_by, user_like
from fasttts._patch.fusion.site import Fusion
from fasttts._patch.rules.layers.convolutions import (
    bias_taken,
    dropout_after,
    dropout_before,
    has_free_bias,
    without_bias,
)

_GATES = (
    "tanh(channels(x, 0, n, _)) * sigmoid(channels(x, n, end, _))",
    "tanh(channels(x, 0, n, _) + channels(g, 0, n, _))"
    " * sigmoid(channels(x, n, end, _) + channels(g, n, end, _))",
)


def _rewrite(graph: Graph) -> None:
    for node in graph.each("mul"):
        found = first_match(node, *_GATES)
        if found and found.x.shape[1:] == (found.end, node.shape[-1]) and found.end == 2 * found.n:
            _fuse_gate(graph, node, found.x, getattr(found, "g", None))
    has_gates = any(graph.each("wavenet_gate"))
    for node in graph.nodes if has_gates else ():
        if len(node.users) == 2 and all(user.op == "channels" for user in node.users):
            _fuse_paths(graph, node)
    for node in graph.each("wavenet_residual"):
        _round_once(graph, node)


def _fuse_gate(graph: Graph, node: Node, x: Node, conditioning: Node | None) -> None:
    if conditioning is None and x.op == "add" and len(x.users) == 2:
        for first, second in (x.args, x.args[::-1]):
            if conditioning is None and is_like(first, x) and _can_condition(second, x):
                x, conditioning = first, second
    if conditioning is not None and not _can_condition(conditioning, x):
        return
    # Where the gate is all that uses it, its two halves are its two users.
    is_gated_alone = len(x.users) == 2 and all(user.op == "channels" for user in x.users)
    input_dropout = 0.0
    if x.op == "dropout" and is_gated_alone:
        x, input_dropout = x.args
    elif conditioning is not None:
        x, input_dropout = dropout_before(x)
    elif x.op == "conv" and x.args[2] is not None and is_gated_alone:
        x, bias = without_bias(graph, x)
        assert bias is not None
        conditioning = graph.add("reshape", torch.reshape, graph.cast(bias, x.dtype), (1, -1, 1))
    last, dropout = dropout_after(node)
    options = {"dropout": dropout, "input_dropout": input_dropout}
    graph.replace(last, graph.add("wavenet_gate", wavenet_gate, x, conditioning, **options))


def _can_condition(g: Node, x: Node) -> bool:
    batch, channels, _ = x.shape
    shapes = x.shape, (batch, channels, 1), (1, channels, 1)
    return is_tensor(g) and g.shape in shapes and g.dtype.is_floating_point


def _fuse_paths(graph: Graph, update: Node) -> None:
    r, s = sorted(update.users, key=lambda part: part.args[1])
    if len(update.shape) != 3 or (*r.args[1:3], s.args[2]) != (0, s.args[1], update.shape[1]):
        return
    total, found = user_like("x + path", r)
    if not (found and is_like(found.path, r) and not found.path.depends_on(update)):
        return
    x, (new_x, mask) = found.path, masked_by(total)
    new_skip, found = user_like("x + path", s)
    # The first layer has no skip path yet. What its part is added to comes from the second.
    if found and is_like(found.path, s) and not found.path.depends_on(update):
        skip = found.path
    else:
        skip, new_skip = None, s.only_user if s.only_user and s.only_user.op == "to" else s
    if mask is not None and mask.depends_on(update):
        return
    update, bias = without_bias(graph, update) if update.op == "conv" else (update, None)
    fused = graph.add("wavenet_residual", wavenet_residual, update, x, skip, bias, mask)
    graph.replace(new_x, graph.item(fused, 0))
    paths = graph.item(fused, 1)
    graph.replace(new_skip, paths)
    _fuse_last_layer(graph, paths)


def _fuse_last_layer(graph: Graph, skip: Node) -> None:
    total, found = user_like("x + update", skip)
    if found and is_like(found.update, skip) and has_free_bias(found.update):
        (update, bias), (last, mask) = bias_taken(graph, found.update), masked_by(total)
        given = update, None, skip, bias, mask
        graph.replace(last, graph.add("wavenet_residual", wavenet_residual, *given))


def _round_once(graph: Graph, paths: Node) -> None:
    """Under autocast the residual path may be float32, while the layer's convolution is not."""
    x = paths.args[1]
    others = [user for user in x.users if user is not paths] if x else []
    match others:
        case [Node("conv", (given, *rest)) as conv] if given is x and conv.dtype != x.dtype:
            both = graph.add("", _WithRoundedCopy.apply, x, conv.dtype)
            graph.change(conv, (graph.item(both, 1), *rest))
            graph.change(paths, (paths.args[0], graph.item(both, 0), *paths.args[2:]))


class _WithRoundedCopy(torch.autograd.Function):
    """Autograd would widen the copy's gradient in a pass of its own, before it adds the two."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        return x.detach(), x.to(dtype)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0] + gradients[1], None


FUSION = Fusion(
    "wavenet",
    "computes each gate, and each residual and skip update, in one pass",
    _rewrite,
    frozenset({"fused_add_tanh_sigmoid_multiply"}),
)
