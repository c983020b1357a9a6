"""LayerNorm over the channels with the steps around it, and DDSConv's depthwise convolution."""

from typing import Any

import torch

from fasttts._layers.depthwise import depthwise_conv1d
from fasttts._layers.layer_norm import channel_layer_norm
from fasttts._patch.fusion.graph import Graph, Node
from fasttts._patch.fusion.patterns import (
    is_like,
    is_mask_for,
    is_tensor,
    masked_by,
    match,
    matches,
    user_like,
)
from fasttts._patch.fusion.site import Fusion
from fasttts._patch.rules.layers.convolutions import (
    bias_taken,
    dropout_after,
    dropout_before,
    type_needed,
)

_TRANSPOSED = "permute(layer_norm(permute(x, (0, 2, 1)), (_,), weight, bias, eps), (0, 2, 1))"
_CENTERED = "(x - mean(x, (1,), True))"
_SPELLED_OUT = f"{_CENTERED} * rsqrt(mean({_CENTERED} ** 2, (1,), True) + eps) * weight + bias"


def _rewrite(graph: Graph) -> None:
    for node in graph.each("conv"):
        _fuse_depthwise(graph, node)
    for node in graph.each("permute", "add"):
        if found := match(_TRANSPOSED, node):
            _fuse_norm(graph, node, found)
        for found in matches(_SPELLED_OUT, node):
            per_channel = (1, *node.shape[1:2], 1), (*node.shape[1:2], 1)
            given = found.weight, found.bias
            if len(node.shape) == 3 and all(is_tensor(x) and x.shape in per_channel for x in given):
                flat = (graph.add("reshape", torch.reshape, each, (-1,)) for each in given)
                found.weight, found.bias = flat
                _fuse_norm(graph, node, found)
                break


def _fuse_depthwise(graph: Graph, conv: Node) -> None:
    x, weight, bias, stride, padding, dilation, groups = conv.args
    if len(x.shape) != 3 or not groups == x.shape[1] == conv.shape[1] > 1:
        return
    if stride != (1,) or 2 * padding[0] != (weight.shape[2] - 1) * dilation[0]:
        return
    found, mask = match("x * mask", x), None
    is_masked = found and x.only_user and is_like(found.x, x) and is_mask_for(found.mask, x)
    if is_masked and not found.x.is_callers:
        x, mask = found.x, found.mask
    options = {"dilation": dilation[0], "dtype": conv.dtype}
    if fused := graph.attempt(
        "depthwise_conv1d", depthwise_conv1d, x, weight, bias, mask, **options
    ):
        graph.replace(conv, fused)


def _fuse_norm(graph: Graph, node: Node, found: Any) -> None:
    if not isinstance(found.eps, float):
        return
    # The formula that is spelled out uses its input for the mean, and again to center it.
    is_only_use = len(found.x.users) == (1 if node.op == "permute" else 2)
    x, before = _steps_before(graph, found.x) if is_only_use else (found.x, {})
    last, after = _steps_after(node)
    if node.op == "permute" and x is found.x and last is node:
        return  # PyTorch's own is one launch too.
    # The backward pass keeps these two, and the caller may write to its own tensors before then.
    if node.op == "add" or x is not found.x:
        x = _own_copy(graph, x)
    if "residual" in before:
        before["residual"] = _own_copy(graph, before["residual"])
    given, options = (x, found.weight, found.bias), {"eps": found.eps, "dtype": type_needed(last)}
    if fused := graph.attempt(
        "channel_layer_norm", channel_layer_norm, *given, **options, **before, **after
    ):
        graph.replace(last, fused, keeps_dtype=False)


def _own_copy(graph: Graph, x: Node) -> Node:
    return graph.add("clone", torch.clone, x) if x.is_callers else x


def _steps_before(graph: Graph, x: Node) -> tuple[Node, dict[str, Any]]:
    steps: dict[str, Any] = {}
    if x.op == "add" and all(is_like(each, x) for each in x.args):
        # The branch is the later of the two, and the residual is what it was computed from.
        steps["residual"], x = sorted(x.args, key=lambda each: each.position)
        x, steps["input_dropout"] = dropout_before(x)
    elif x.op == "relu":
        x, steps["input_relu"] = x.args[0], True
    x, steps["input_bias"] = bias_taken(graph, x)
    return x, steps


def _steps_after(node: Node) -> tuple[Node, dict[str, Any]]:
    steps: dict[str, Any] = {}
    if (user := node.only_user) and user.op in ("relu", "gelu"):
        node, steps["activation"] = user, user.op
    node, steps["dropout"] = dropout_after(node)
    total, found = user_like("x + skip", node)
    if found and is_like(found.skip, node):
        node, steps["skip"] = total, found.skip
    node, steps["mask"] = masked_by(node)
    return node, steps


FUSION = Fusion(
    "layer_norm",
    "computes each LayerNorm with its neighbors, and each depthwise convolution, in one pass",
    _rewrite,
)
