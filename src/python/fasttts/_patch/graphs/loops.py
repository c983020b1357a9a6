"""Replays the loops of a Tacotron's decoder, whose other layers cannot be padded."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fasttts._patch.compiling import is_compiling
from fasttts._patch.graphs import nesting
from fasttts._patch.graphs.axes import Axes, Cut
from fasttts._patch.graphs.network import Network, networks

Core = Callable[..., tuple[Tensor, ...]]
"""It takes inputs [S,B,*], memory and keys [B,T,*], lengths [B] or None, two masks [S,B,*] or None,
and the weights. Its results are [S,B,*], and the last is [S,B,T]. Padding S or T changes none."""

_STEPS, _TOKENS = 0, 1


class _Loops(nn.Module):
    def __init__(self, weights: Sequence[Tensor]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(weights)


_loops: weakref.WeakKeyDictionary[nn.Module, _Loops] = weakref.WeakKeyDictionary()


def run(
    decoder: nn.Module, core: Core, given: Sequence[Any], weights: Sequence[Tensor], sigmoid: bool
) -> tuple[Tensor, ...]:
    """Calls `core(*given, *weights, sigmoid=sigmoid)`, or a graph of that."""
    inputs, memory, keys, lengths, *masks = given
    are_parameters = all(type(each) is nn.Parameter for each in weights)
    if is_compiling() or not (nesting.prefers_calls(decoder, inputs) and are_parameters):
        return core(*given, *weights, sigmoid=sigmoid)

    loops = _loops.get(decoder)
    if loops is None or list(map(id, loops.weights)) != list(map(id, weights)):
        loops = _loops[decoder] = _Loops(weights)
    if loops not in networks:
        networks[loops] = Network(type(decoder), False, _padding_of)
    if lengths is None:  # All of the batch's own padding counts, and none of the bucket's.
        lengths = torch.full(memory.shape[:1], memory.shape[1], device=memory.device)

    def eagerly(module: Any, args: Any, kwargs: Any) -> tuple[Tensor, ...]:
        return core(*args, *module.weights, **kwargs)

    arguments = inputs, memory, keys, lengths, *masks
    return networks[loops].call(eagerly, loops, arguments, {"sigmoid": sigmoid})  # type: ignore[no-any-return]


def _padding_of(inputs: int, outputs: int) -> tuple[Axes, list[Cut]]:
    members = [(index, 0, _STEPS, 1) for index in (0, *range(4, inputs))]
    members += [(index, 1, _TOKENS, 1) for index in (1, 2)]
    cuts = [Cut(index, 0, _STEPS) for index in range(outputs)] + [Cut(outputs - 1, 2, _TOKENS)]
    return Axes(tuple(members)), cuts
