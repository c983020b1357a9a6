"""What the checks of Tacotron 2's loop and of WaveRNN's have in common."""

import contextlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from torch import Tensor, nn

from fasttts._patch.check import audit, proof
from fasttts._patch.check.isolation import Draw
from fasttts._patch.check.operations import READS
from fasttts._patch.check.runs import Arguments, Run, Unsupported, tensors_in
from fasttts._patch.rules.decoder.draws import Draws
from fasttts._patch.rules.masks.site import cuda_types_on
from fasttts._patch.rules.tacotron.location import with_random_weights
from fasttts._patch.sites import Replacement

_LAYERS = nn.Linear, nn.Conv1d, nn.LSTMCell, nn.GRUCell
_ON_REALS = frozenset(
    {"linear", "conv1d", "lstm_cell", "gru_cell", "relu", "tanh", "sigmoid", "softmax"}
    | {"masked_fill", "zeros", "zero", "new", "embedding"}
)
_ON_INTEGERS = frozenset(
    {"max", "item", "index", "empty", "arange", "lt", "ge", "bool", "bitwise_not"}
)
"""These make a mask from the lengths, or read the frames per step."""


class Loop(Replacement):
    """A probe has a copy of the module with random weights, which also takes the loop's state."""

    effect = "runs its steps in fused kernels"
    operations = _ON_REALS | _ON_INTEGERS
    buffers: tuple[str, ...] = ()
    """The names of those that the replacement accounts for."""
    _draws: Draws

    def decoder_of(self, module: nn.Module) -> nn.Module:
        """The module whose layers the replacement does not call in every step."""
        return module

    def kind_of(self, arguments: Arguments) -> tuple[Hashable, ...]:
        layers = self._layers_of(arguments[0])
        forms = [(type(each), type(each).forward, _is_watched(each)) for each in layers]
        return *super().kind_of(arguments), *forms

    def check(self, original: Callable[..., Any], given: Arguments) -> proof.Proven:
        proven = super().check(original, given)
        proven.settings.ignore(self.state, given)
        return proven

    @contextlib.contextmanager
    def conditions(self, given: Arguments) -> Iterator[None]:
        self._draws = Draws()
        with self._draws.standing_in(), cuda_types_on(proof.device_of(given)):
            yield

    def variables(self, arguments: Arguments) -> list[Tensor]:
        return [*super().variables(arguments), *arguments[0].parameters()]

    def compared(self, arguments: Arguments, result: Any) -> Any:
        """The types of the state are not compared, since in 16 bits the replacement's are wider."""
        state = {
            f"{path}.{name}": value.float() if isinstance(value, Tensor) else value
            for path, module in arguments[0].named_modules()
            for name, value in sorted((vars(module) | module._buffers).items())
            if isinstance(value, Tensor) or name == "training"
        }
        return super().compared(arguments, result), state

    def _layers_of(self, module: nn.Module) -> list[nn.Module]:
        """The module's own hooks still run, so it is left out."""
        return [each for each in self.decoder_of(module).modules() if each is not module]

    def _copy_of(self, module: nn.Module, draw: Draw) -> Any:
        made = with_random_weights(module, draw)
        for layer in self._layers_of(made):
            if _is_watched(layer):
                raise Unsupported("one of its layers has a hook")
            if layer._parameters and type(layer) not in _LAYERS:
                raise Unsupported(f"the rule does not know its layer {type(layer).__name__}")
        for layer in made.modules():
            held = {name for name, value in vars(layer).items() if isinstance(value, Tensor)}
            if not (held <= set(self.state) and layer._buffers.keys() <= set(self.buffers)):
                raise Unsupported("it holds a tensor that the rule does not account for")
            for name in held:
                delattr(layer, name)
            vars(layer)["_buffers"] = {name: each.clone() for name, each in layer._buffers.items()}
        return made

    def _require_known(self, runs: list[Run]) -> None:
        """The audit follows the arguments, and would miss a limit on the weights or the state."""
        for operation in (each for run in runs for each in run.operations):
            is_integral = not any(each.is_floating_point() for each in operation.inputs)
            known = self.operations if is_integral else _ON_REALS
            matters = tensors_in(operation.result) or operation.name in READS
            if matters and operation.name not in audit.ARITHMETIC | known:
                raise Unsupported(
                    f"it uses `{operation.name}`, which the rule does not account for"
                )


def uses_sigmoid(runs: list[Run]) -> bool:
    """Whether the attention is normalized without a softmax."""
    return all(operation.name != "softmax" for operation in runs[0].operations)


def _is_watched(layer: nn.Module) -> bool:
    hooks = layer._forward_hooks, layer._forward_pre_hooks
    return any((*hooks, layer._backward_hooks, layer._backward_pre_hooks)) or (
        "forward" in vars(layer)
    )
