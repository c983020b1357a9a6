"""What the checks of Tacotron 2's attention and of WaveRNN's have in common."""

import copy
import weakref
from typing import Any

from torch import Tensor, nn

from fasttts import _native
from fasttts._checks import REAL
from fasttts._patch.check import audit
from fasttts._patch.check.isolation import Draw
from fasttts._patch.check.runs import Run, Unsupported, tensors_in
from fasttts._patch.sites import Replacement
from fasttts.compat._sequences import CurrentSequence, is_convolution

_sequences: weakref.WeakKeyDictionary[nn.Module, CurrentSequence] = weakref.WeakKeyDictionary()
"""These are kept outside the trainer's modules, which are then copied and pickled as before."""


def sequence_of(module: nn.Module) -> CurrentSequence:
    return _sequences.get(module) or _sequences.setdefault(module, CurrentSequence())


class Probe(tuple[Any, ...]):
    leaves: list[Tensor]


class Location(Replacement):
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


def with_random_weights(module: nn.Module, draw: Draw) -> Any:
    made = copy.copy(module)
    # A replica of `DataParallel` holds its parameters as plain attributes.
    former = vars(made).pop("_former_parameters", {})
    parameters: Any = dict(module._parameters) | {name: vars(made).pop(name) for name in former}
    for name, each in parameters.items():
        if each is not None:
            values = draw.normal(*each.shape) * (each[0].numel() if each.dim() else 1) ** -0.5
            parameters[name] = nn.Parameter(draw.like(each, values))
    children = {
        name: each and with_random_weights(each, draw) for name, each in module._modules.items()
    }
    vars(made).update(_parameters=parameters, _modules=children)
    return made


def variable_like(like: Tensor, draw: Draw, *sizes: int) -> Tensor:
    """A variable with these leading sizes, and as many channels as the real tensor has."""
    return draw.like(like, draw.normal(*sizes, like.shape[-1]), has_gradient=True)
