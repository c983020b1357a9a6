"""The function that is captured."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from fasttts._graphs.copies import copies_of, fill

if TYPE_CHECKING:
    from fasttts._graphs.replay import Call

Gradients = list[Tensor | None]
_MAX_PATTERNS = 3


class Pattern(NamedTuple):
    """What a backward graph is made for."""

    given: tuple[bool, ...]
    """Which outputs have a gradient."""
    wanted: tuple[bool, ...]
    """Which of the inputs, and then of the parameters, need one."""


class Callee:
    """A function of tensors that uses a module's parameters, in the mode that is current.

    The mode is autocast, whether gradients are on, and which tensors require them.
    """

    def __init__(
        self, module: nn.Module, function: Callable[..., Any], inputs: Sequence[Tensor]
    ) -> None:
        self._function = function
        self.parameters: list[Tensor] = list(module.parameters())
        self.device = (inputs[0] if inputs else self.parameters[0]).device
        self.has_gradients = torch.is_grad_enabled()
        self.wanted = [self.has_gradients and x.requires_grad for x in (*inputs, *self.parameters)]
        self.autocast: Any = torch.get_autocast_dtype("cuda"), torch.is_autocast_enabled("cuda")
        self.written: list[Tensor] = []
        """The tensors that a call changes in place, such as running statistics."""
        self._patterns: dict[Pattern, None] = {}
        indices = {id(parameter): index for index, parameter in enumerate(self.parameters)}
        self._slots = [
            (each._parameters, name, indices[id(parameter)])
            for each in module.modules()
            for name, parameter in each._parameters.items()
            if parameter is not None
        ]
        self._recurrent = [vars(each) for each in module.modules() if isinstance(each, nn.RNNBase)]

    def patterns_with(self, pattern: Pattern) -> list[Pattern]:
        """Notes a pattern, and returns those that were noted last."""
        self._patterns.pop(pattern, None)
        self._patterns[pattern] = None
        return list(self._patterns)[-_MAX_PATTERNS:]

    def run(self, inputs: Sequence[Tensor], parameters: Sequence[Tensor]) -> Any:
        with contextlib.ExitStack() as undo:
            for table, name, index in self._slots:
                undo.callback(table.__setitem__, name, table[name])
                table[name] = parameters[index]  # type: ignore[assignment]
            for layer in self._recurrent:
                undo.enter_context(_keeping_flat_weights(layer))
            undo.callback(torch.clear_autocast_cache)  # It would hold the copies of these weights.
            undo.enter_context(torch.autocast("cuda", *self.autocast))
            undo.enter_context(torch.set_grad_enabled(self.has_gradients))
            # TorchScript would compile a kernel in one of its first runs, which may be a capture.
            undo.enter_context(torch.jit.optimized_execution(False))  # type: ignore[attr-defined]
            return self._function(*inputs)

    @contextlib.contextmanager
    def undisturbed(self) -> Iterator[None]:
        """Puts back the random generator and the tensors that a call writes to."""
        state = self.state()
        try:
            yield
        finally:
            self.restore(state)

    def state(self) -> tuple[Tensor, list[Tensor]]:
        return self._generator().get_state(), copies_of(self.written)

    def restore(self, state: tuple[Tensor, list[Tensor]]) -> None:
        self._generator().set_state(state[0])
        fill(self.written, state[1])

    def _generator(self) -> torch.Generator:
        return torch.cuda.default_generators[self.device.index]

    def error(self, complaint: str) -> Exception:
        raise NotImplementedError

    def before_eager_backward(self, reason: str) -> None:
        """Is told why a backward pass will run both passes again, eagerly. It may raise."""

    def first_backward(self, call: "Call", pattern: Pattern, upstream: Gradients) -> Gradients:
        """Serves a backward pass whose graph is not trusted yet, or is still to be captured."""
        found = call.replay_backward(pattern, upstream)
        call.capture.trusted.add(pattern)
        return found


@contextlib.contextmanager
def _keeping_flat_weights(layer: dict[str, Any]) -> Iterator[None]:
    """After a call with substitute weights, an `nn.LSTM` would move its own to new memory."""
    names = "_flat_weights", "_flat_weight_refs"
    before = {name: list(layer[name]) for name in names if name in layer}
    layer["flatten_parameters"] = lambda: None
    try:
        yield
    finally:
        del layer["flatten_parameters"]
        layer.update(before)
