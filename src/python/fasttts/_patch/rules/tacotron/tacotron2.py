"""The attention of Tacotron 2, which is given its history and a mask."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from fasttts._attention.location import LocationSequence
from fasttts._patch.check.isolation import Draw
from fasttts._patch.check.runs import Arguments, Run, Unsupported
from fasttts._patch.rules.tacotron.location import (
    Location,
    Probe,
    sequence_of,
    variable_like,
    with_random_weights,
)
from fasttts.compat._sequences import Started, is_linear
from fasttts.compat.tacotron2 import _lengths_of

_MASKED = -1e3
"""An energy below this has no weight in float32."""


def only_layer(layer: Any) -> Any:
    """The convolution or linear layer that Tacotron 2 wraps in a module of its own."""
    while len(layer._modules) == 1:
        (layer,) = layer._modules.values()
    return layer


def require_full_mask(run: Run) -> None:
    for fill in (each for each in run.operations if each.name == "masked_fill"):
        if not (value := fill.argument(2, "value")) <= _MASKED:
            raise Unsupported(f"it masks with {value}, which leaves some weight on padding")


class Tacotron2(Location):
    """The arguments are the layer, the query, the memory, the keys, the history and the mask."""

    effect = "is fused"

    def probes(self, given: Arguments, draw: Draw) -> Iterator[Arguments]:
        module, query, memory, keys, history, mask = given
        location = module.location_layer
        self._require_plain(
            module, only_layer(location.location_conv), query, memory, keys, history
        )
        if not (
            is_linear(only_layer(module.v), False)
            and is_linear(only_layer(location.location_dense), False)
        ):
            raise Unsupported("its energies do not come from linear layers with no bias")
        if mask is not None:
            if mask.dtype != torch.bool or (mask[:, 1:] < mask[:, :-1]).any():
                raise Unsupported("its mask is not one of padding at each item's end")
            if (history * mask.unsqueeze(1)).any():
                raise Unsupported("its earlier weights are not zero on padding")
        for lengths in ((37, 9, 1), (5, 4)):
            sizes = len(lengths), lengths[0]
            padding = (
                torch.arange(sizes[1], device="cpu") >= torch.tensor(lengths, device="cpu")[:, None]
            )
            weights = draw.normal(sizes[0], history.shape[1], sizes[1]).abs()
            leaves = [
                variable_like(query, draw, sizes[0]),
                variable_like(memory, draw, *sizes),
                variable_like(keys, draw, *sizes),
            ]
            earlier = draw.like(history, weights, has_gradient=True)
            masked = None if mask is None else draw.like(mask, padding)
            seen = earlier if masked is None else earlier.masked_fill(masked.unsqueeze(1), 0)
            probe = Probe((with_random_weights(module, draw), *leaves, seen, masked))
            probe.leaves = [*leaves, earlier]
            yield probe

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        self._require_known(runs)
        require_full_mask(runs[0])
        for normalize in ("softmax", "sigmoid"):
            yield _tacotron2_step(normalize)


def _tacotron2_step(normalize: str) -> Callable[..., Any]:
    def step(
        module: Any, query: Tensor, memory: Tensor, keys: Tensor, history: Tensor, mask: Any
    ) -> Any:
        location = module.location_layer
        layers = module.v, location.location_conv, location.location_dense
        v, filters, projection = [only_layer(each).weight for each in layers]

        def start() -> Started:
            lengths = None if mask is None else _lengths_of(mask, memory)
            weights: Any = {"v": v, "filters": filters, "projection": projection}
            sequence = LocationSequence(keys, memory, lengths, normalize=normalize, **weights)
            sequence._warns_as = ""  # A mask's lengths are in range.
            return sequence, None

        attend, _ = sequence_of(module).of((memory, keys, v, filters, projection), [mask], start)
        return attend(module.query_layer(query), history)

    return step
