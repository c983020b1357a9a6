"""The location-sensitive attention of Tacotron 2 and of WaveRNN's Tacotron."""

import copy
import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fasttts import _native
from fasttts._attention.location import LocationSequence
from fasttts._checks import REAL
from fasttts._patch.check import audit
from fasttts._patch.check.isolation import Draw, checking
from fasttts._patch.check.runs import Arguments, Run, Unsupported, tensors_in
from fasttts._patch.sites import Replacement
from fasttts.compat._sequences import CurrentSequence, Started, is_convolution, is_linear
from fasttts.compat.tacotron2 import _lengths_of

_LENGTHS = 37, 9, 1
_MASKED = -1e3
"""An energy below this has no weight in float32."""

_sequences: weakref.WeakKeyDictionary[nn.Module, CurrentSequence] = weakref.WeakKeyDictionary()
"""These are kept outside the trainer's modules, which are then copied and pickled as before."""


def _sequence_of(module: nn.Module) -> CurrentSequence:
    return _sequences.get(module) or _sequences.setdefault(module, CurrentSequence())


class _Probe(tuple[Any, ...]):
    leaves: list[Tensor]


class _Location(Replacement):
    """A probe has a copy of the layer with random weights, since real ones may start at zero."""

    operations = frozenset({"linear", "conv1d", "tanh", "softmax", "sigmoid", "masked_fill"})

    def variables(self, arguments: Any) -> list[Tensor]:
        return [*arguments.leaves, *arguments[0].parameters()]

    def _require_plain(self, module: Any, convolution: Any, *tensors: Any) -> None:
        if not all(isinstance(each, Tensor) and each.dtype in REAL for each in tensors):
            raise Unsupported("its arguments are not those of location-sensitive attention")
        if not is_convolution(convolution) or not _native.filters_fit(*convolution.weight.shape):
            raise Unsupported("its convolution is not one that the kernel computes")
        for each in module.modules():
            hooks = each._forward_hooks or each._forward_pre_hooks or each._backward_hooks
            if each is not module and hooks:
                raise Unsupported("one of its layers has a hook")
            held = (name for name, value in vars(each).items() if isinstance(value, Tensor))
            if each._buffers or not set(held) <= set(self.state):
                raise Unsupported("it holds a tensor that the rule does not account for")

    def _require_known(self, runs: list[Run]) -> None:
        """The audit follows the arguments, and would miss a limit on the weights or the state."""
        for operation in (each for run in runs for each in run.operations):
            is_known = operation.name in audit.ARITHMETIC | self.operations | {"zeros"}
            if tensors_in(operation.result) and not is_known:
                raise Unsupported(
                    f"it uses `{operation.name}`, which the rule does not account for"
                )


def _with_random_weights(module: nn.Module, draw: Draw) -> Any:
    made = copy.copy(module)
    parameters: Any = dict(module._parameters)
    for name, each in parameters.items():
        if each is not None:
            values = draw.normal(*each.shape) * (each[0].numel() if each.dim() else 1) ** -0.5
            parameters[name] = nn.Parameter(draw.like(each, values))
    children = {
        name: each and _with_random_weights(each, draw) for name, each in module._modules.items()
    }
    vars(made).update(_parameters=parameters, _modules=children)
    return made


def _like(like: Tensor, draw: Draw, *sizes: int) -> Tensor:
    """A variable with these leading sizes, and as many channels as the real tensor has."""
    return draw.like(like, draw.normal(*sizes, like.shape[-1]), has_gradient=True)


def _only(layer: Any) -> Any:
    """The convolution or linear layer that Tacotron 2 wraps in a module of its own."""
    while len(layer._modules) == 1:
        (layer,) = layer._modules.values()
    return layer


class Tacotron2(_Location):
    """The arguments are the layer, the query, the memory, the keys, the history and the mask."""

    effect = "is fused"

    def probes(self, given: Arguments, draw: Draw) -> Iterator[Arguments]:
        module, query, memory, keys, history, mask = given
        location = module.location_layer
        self._require_plain(module, _only(location.location_conv), query, memory, keys, history)
        if not (
            is_linear(_only(module.v), False) and is_linear(_only(location.location_dense), False)
        ):
            raise Unsupported("its energies do not come from linear layers with no bias")
        if mask is not None:
            if mask.dtype != torch.bool or (mask[:, 1:] < mask[:, :-1]).any():
                raise Unsupported("its mask is not one of padding at each item's end")
            if (history * mask.unsqueeze(1)).any():
                raise Unsupported("its earlier weights are not zero on padding")
        for lengths in (_LENGTHS, (5, 4)):
            sizes = len(lengths), lengths[0]
            padding = (
                torch.arange(sizes[1], device="cpu") >= torch.tensor(lengths, device="cpu")[:, None]
            )
            weights = draw.normal(sizes[0], history.shape[1], sizes[1]).abs()
            leaves = [
                _like(query, draw, sizes[0]),
                _like(memory, draw, *sizes),
                _like(keys, draw, *sizes),
            ]
            earlier = draw.like(history, weights, has_gradient=True)
            masked = None if mask is None else draw.like(mask, padding)
            seen = earlier if masked is None else earlier.masked_fill(masked.unsqueeze(1), 0)
            probe = _Probe((_with_random_weights(module, draw), *leaves, seen, masked))
            probe.leaves = [*leaves, earlier]
            yield probe

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        self._require_known(runs)
        for fill in (each for each in runs[0].operations if each.name == "masked_fill"):
            if not (value := fill.argument(2, "value")) <= _MASKED:
                raise Unsupported(f"it masks with {value}, which leaves some weight on padding")
        for normalize in ("softmax", "sigmoid"):
            yield _tacotron2_step(normalize)


def _tacotron2_step(normalize: str) -> Callable[..., Any]:
    def step(
        module: Any, query: Tensor, memory: Tensor, keys: Tensor, history: Tensor, mask: Any
    ) -> Any:
        location = module.location_layer
        layers = module.v, location.location_conv, location.location_dense
        v, filters, projection = [_only(each).weight for each in layers]

        def start() -> Started:
            lengths = None if mask is None else _lengths_of(mask, memory)
            weights: Any = {"v": v, "filters": filters, "projection": projection}
            sequence = LocationSequence(keys, memory, lengths, normalize=normalize, **weights)
            sequence._warns_as = ""  # A mask's lengths are in range.
            return sequence, None

        attend, _ = _sequence_of(module).of((memory, keys, v, filters, projection), [mask], start)
        return attend(module.query_layer(query), history)

    return step


class _Handover(threading.local):
    """WaveRNN's decoder multiplies the weights by the memory, which the kernel can do too."""

    memory: Tensor | None = None
    made: tuple[Tensor, int, Tensor, Tensor] | None = None
    """The weights and their version, the memory, and the context."""


handover = _Handover()


class Lsa(_Location):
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
            layer = _with_random_weights(module, draw)
            leaves = [_like(keys, draw, 3, length), _like(query, draw, 3)]
            probe = _Probe((layer, *leaves, index))
            probe.leaves = leaves
            for name in self.state:
                leaves.append(draw.normal(3, length).abs().to(keys.device).requires_grad_())
                setattr(layer, name, leaves[-1].clone())
            yield probe

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        self._require_known(runs)
        orders = list(itertools.permutations(self.state))
        for normalize, names, order in itertools.product(("sigmoid", "softmax"), orders, orders):
            yield _lsa_step(normalize, *names, order=order)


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

        attend, bias = _sequence_of(module).of((keys, memory, *weights.values()), biases, start)
        history = torch.stack([state[name] for name in order], 1)
        context, state[latest] = attend(functional.linear(query, module.W.weight, bias), history)
        state[total] = state[total] + state[latest]
        result = state[latest].unsqueeze(1)
        if memory is not None and not result.is_inference():
            handover.made = result, result._version, memory, context
        return result

    return step
