"""The attention of WaveRNN's Tacotron, which holds its own history."""

import itertools
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fasttts._attention.location import LocationSequence
from fasttts._patch.check.isolation import Draw, checking
from fasttts._patch.check.runs import Arguments, Run, Unsupported
from fasttts._patch.rules.tacotron.location import (
    Location,
    Probe,
    sequence_of,
    variable_like,
    with_random_weights,
)
from fasttts.compat._sequences import Started, is_linear


class _Handover(threading.local):
    """WaveRNN's decoder multiplies the weights by the memory, which the kernel can do too."""

    memory: Tensor | None = None
    made: tuple[Tensor, int, Tensor, Tensor] | None = None
    """The weights and their version, the memory, and the context."""


handover = _Handover()


class Lsa(Location):
    """The arguments are the layer, the keys, the query and the step. It holds its own history."""

    effect = "is fused with the context"

    def __init__(self, state: tuple[str, ...]) -> None:
        super().__init__()
        self.state = state

    def kind_of(self, arguments: Arguments) -> tuple[Hashable, ...]:
        return super().kind_of((*arguments[:3], type(arguments[3])))

    def compared(self, arguments: Arguments, result: Any) -> Any:
        state = [getattr(arguments[0], name).float() for name in self.state]
        return super().compared(arguments, result), state

    def probes(self, given: Arguments, draw: Draw) -> Iterator[Arguments]:
        module, keys, query, step = given
        self._require_plain(module, module.conv, keys, query)
        linears = is_linear(module.v, False), is_linear(module.L, True), is_linear(module.W, True)
        if not all(linears) or type(step) is not int or len(self.state) != 2:
            raise Unsupported("its layers, arguments or state are not those that the rule knows")
        for index, length in ((0, 37), (1, 37), (2, 5), (1001, 9)):
            layer = with_random_weights(module, draw)
            leaves = [variable_like(keys, draw, 3, length), variable_like(query, draw, 3)]
            probe = Probe((layer, *leaves, index))
            probe.leaves = leaves
            for name in self.state:
                leaves.append(draw.normal(3, length).abs().to(keys.device).requires_grad_())
                setattr(layer, name, leaves[-1].clone())
            yield probe

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        self._require_known(runs)
        orders = list(itertools.permutations(self.state))
        for normalize, names, order in itertools.product(("sigmoid", "softmax"), orders, orders):
            yield _lsa_step(normalize, names[0], names[1], order)


def _lsa_step(
    normalize: str, total: str, latest: str, order: tuple[str, ...]
) -> Callable[..., Any]:
    def step(module: Any, keys: Tensor, query: Tensor, index: int) -> Any:
        state, memory = vars(module), None if checking.is_active else handover.memory
        if index == 0:
            state[total] = state[latest] = keys.new_zeros(keys.shape[:2], dtype=torch.float32)
        elif not isinstance(state.get(total), Tensor):
            return NotImplemented
        if memory is not None and (memory.shape[:2], memory.device) != (
            keys.shape[:2],
            keys.device,
        ):
            memory = None
        weights = {
            "v": module.v.weight,
            "filters": module.conv.weight,
            "projection": module.L.weight,
        }
        biases = module.W.bias, module.L.bias

        def start() -> Started:
            return LocationSequence(keys, memory, normalize=normalize, **weights), biases[
                0
            ] + biases[1]

        attend, bias = sequence_of(module).of((keys, memory, *weights.values()), biases, start)
        history = torch.stack([state[name] for name in order], 1)
        context, state[latest] = attend(functional.linear(query, module.W.weight, bias), history)
        state[total] = state[total] + state[latest]
        result = state[latest].unsqueeze(1)
        if memory is not None and not result.is_inference():
            handover.made = result, result._version, memory, context
        return result

    return step
