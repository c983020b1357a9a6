"""Follows a wrapper's backward passes, by the same rules as PyTorch's reducer.

`prepare` announces a pass. Its `outputs` are None unless the wrapper finds unused parameters.
"""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fasttts._patch.rules.ddp.exchange import Exchange

_after_the_pass = torch.autograd.Variable._execution_engine.queue_callback


class _Hooked:
    """Calls `_on_reached` after the nodes that accumulate these parameters' gradients.

    A node runs even if the gradient that reaches it is undefined.
    """

    def __init__(self, parameters: list[Tensor]) -> None:
        with torch.enable_grad():
            self._nodes = [torch.autograd.graph.get_gradient_edge(p).node for p in parameters]
        hooks = (_hook(weakref.ref(self), index) for index in range(len(parameters)))
        handles = [node.register_hook(hook) for node, hook in zip(self._nodes, hooks, strict=True)]
        self.close = weakref.finalize(self, _remove, handles)

    def _on_reached(self, index: int, has_gradient: bool) -> None:
        raise NotImplementedError


def _remove(handles: list[Any]) -> None:
    for handle in handles:
        handle.remove()


def _hook(reference: "weakref.ref[_Hooked]", index: int) -> Callable[[Any, Any], None]:
    def hook(_: object, gradients: tuple[Tensor | None]) -> None:
        if owner := reference():
            owner._on_reached(index, gradients[0] is not None)

    return hook


class OneRank(_Hooked):
    """One rank's gradients are their own mean. All that is left is to give zeros for missing ones.

    PyTorch's reducer does that only in a pass that reaches every parameter, so one hook is enough.
    """

    def __init__(self, parameters: list[Tensor]) -> None:
        super().__init__(parameters[:1])
        self._parameters, self._fills = parameters, False

    def prepare(self, outputs: list[Tensor] | None) -> None:
        self._fills = outputs is None

    def _on_reached(self, index: int, has_gradient: bool) -> None:
        if self._fills:
            self._fills = False
            _after_the_pass(self._fill)

    def _fill(self) -> None:
        missing = [each for each in self._parameters if each.grad is None]
        if len(missing) < len(self._parameters):
            for parameter in filter(lambda each: each.requires_grad, missing):
                parameter.grad = torch.zeros_like(parameter)


class SeveralRanks(_Hooked):
    """Sends each bucket once the pass has reached its parameters and those of the buckets before.

    Nothing is sent until some parameter has a gradient that has not been averaged. So in a GAN
    only the network whose turn it is sends.
    """

    def __init__(self, parameters: list[Tensor], wrapper: Any) -> None:
        super().__init__(parameters)
        self._parameters = parameters
        self._exchange = Exchange(parameters, wrapper)
        self._is_prepared = self._finds_unused = False
        self._unused: list[int] = []
        self._reached: dict[int, None] = {}
        """The parameters that the prepared pass has reached, in order."""
        self._used: set[int] = set()
        """Those with a gradient since the last mean, which includes passes under `no_sync`."""

    def prepare(self, outputs: list[Tensor] | None) -> None:
        if self._reached and self._used:
            missing = [i for i in range(len(self._parameters)) if i not in self._reached]
            raise _error(
                "Expected to have finished reduction in the prior iteration before starting a new"
                f" one. The last backward pass failed, or did not reach the parameters {missing}."
                " If some parameters are not used for the loss, pass find_unused_parameters=True"
            )
        self._is_prepared, self._finds_unused = True, outputs is not None
        self._unused = [] if outputs is None else self._not_behind(outputs)
        self._reached = {}
        self._exchange.begin()

    def _not_behind(self, outputs: list[Tensor]) -> list[int]:
        waiting = [output.grad_fn for output in outputs if output.grad_fn is not None]
        seen = {None, *waiting}
        while waiting:
            for node, _ in waiting.pop().next_functions:
                if node not in seen:
                    seen.add(node)
                    waiting.append(node)  # type: ignore[arg-type]
        return [index for index, node in enumerate(self._nodes) if node not in seen]

    def _on_reached(self, index: int, has_gradient: bool) -> None:
        if has_gradient and self._parameters[index].grad is not None:
            self._used.add(index)
        if not self._is_prepared:
            return
        if not self._reached:  # The trainer may have thrown earlier gradients away.
            self._used = {each for each in self._used if self._parameters[each].grad is not None}
            for each in self._unused:
                self._mark(each)
        self._mark(index)
        if self._used:
            self._exchange.send_ready()
        if len(self._reached) == len(self._parameters):
            _after_the_pass(self._finish)

    def _mark(self, index: int) -> None:
        if index in self._reached:
            raise _error(
                f"Expected to mark a variable ready only once, but parameter {index} was marked"
                " twice. It may be used outside forward, or in several reentrant checkpoints"
            )
        self._reached[index] = None
        self._exchange.mark_ready(index)

    def _finish(self) -> None:
        order, used = list(self._reached), self._used
        self._is_prepared, self._reached, self._used = False, {}, set()
        if used:
            self._exchange.finish(order, used if self._finds_unused else None)
        else:
            self._exchange.skip()


def _error(complaint: str) -> RuntimeError:
    return RuntimeError(f'{complaint}. (The rule "ddp" of fasttts.patch serves this wrapper.)')
