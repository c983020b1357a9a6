"""Convolutions with their channels last, which is the layout of cuDNN's tensor-core kernels."""

import functools
from typing import Any

import torch
from torch import Tensor

from fasttts._patch.fusion.graph import Graph
from fasttts._patch.fusion.site import Fusion
from fasttts._patch.rules.layers.convolutions import CONVOLUTIONS
from fasttts._patch.rules.layers.discriminators import change_stack

_LEAST_CHANNELS = 8
"""Tensor cores take channels in groups of this many."""
_WANT_CONTIGUOUS_FRAMES = "channel_layer_norm", "depthwise_conv1d", "flow"


def _rewrite(graph: Graph) -> None:
    for node in graph.each("discriminator"):
        change_stack(graph, node, has_channels_last=True)
    for node in graph.each(*CONVOLUTIONS):
        is_wide = min(node.args[1].shape[:2]) >= _LEAST_CHANNELS
        if is_wide and not any(user.op in _WANT_CONTIGUOUS_FRAMES for user in node.users):
            graph.change(node, function=functools.partial(_convolve, node.op == "conv_transpose"))


def _convolve(is_transposed: bool, x: Tensor, weight: Tensor, bias: Any, *options: Any) -> Tensor:
    """`conv1d` makes its input contiguous, so a sequence goes through `conv2d` as one row."""
    function: Any = torch.conv_transpose2d if is_transposed else torch.conv2d
    if x.dim() == 4:
        x = x.contiguous(memory_format=torch.channels_last)
        return function(x, weight, bias, *options)  # type: ignore[no-any-return]
    # The values for the new axis, in the order of the function's arguments. Groups have none.
    neutral = (1, 0, 0, None, 1) if is_transposed else (1, 0, 1, None)
    lifted = [
        each if first is None else (first, each if isinstance(each, int) else each[0])
        for first, each in zip(neutral, options, strict=False)
    ]
    return _convolve(is_transposed, x.unsqueeze(2), weight.unsqueeze(2), bias, *lifted).squeeze(2)


FUSION = Fusion("channels_last", "runs its convolutions with the channels last", _rewrite)
