"""A network as a callee whose graphs are each compared with an eager pass before they are used."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fasttts._graphs import copies, replay
from fasttts._graphs.callee import Callee, Gradients, Pattern
from fasttts._graphs.capture import Capture
from fasttts._graphs.pool import Pool, bytes_in_pools, rehearsing
from fasttts._graphs.run import Run
from fasttts._graphs.scope import Scope
from fasttts._patch.graphs.agreement import are_finite, error_between
from fasttts._patch.graphs.axes import Shapes
from fasttts._patch.graphs.derived import Derived
from fasttts._patch.graphs.nesting import Level, nesting
from fasttts._patch.graphs.values import Values
from fasttts._patch.graphs.watch import Watch

_MAX_REPEATS = 8
"""Graphs are given up once this many backward passes, and a quarter of all, have run eagerly."""
_USABLE_MEMORY = 0.9
_IN_32_BITS, _IN_16_BITS = 1e-3, 2e-2
"""The largest relative errors. cuDNN adds in no fixed order, so two runs differ."""


class ObstacleError(RuntimeError):
    """It is raised to the trainer only where an eager pass is no longer possible."""

    def __init__(self, reason: str, is_fault: bool = False) -> None:
        """`reason` is a clause for the report. A fault in a graph also draws a warning."""
        super().__init__(f"fasttts.patch cannot replay a network: {reason}. Turn graphs off.")
        self.reason, self.is_fault = reason, is_fault

    @staticmethod
    def of(error: Exception) -> "ObstacleError":
        """The result has no traceback, which would keep the failed run's tensors."""
        if isinstance(error, ObstacleError):
            return ObstacleError(error.reason, error.is_fault)
        reason = f"its capture raised {type(error).__name__}: {error}"
        return ObstacleError(reason.partition("\n")[0], is_fault=True)


class NoMemoryError(Exception):
    pass


class Checked(Callee):
    def __init__(
        self,
        module: nn.Module,
        function: Callable[..., Any],
        inputs: Sequence[Tensor],
        values: Values,
        derived: Derived,
    ) -> None:
        super().__init__(module, function, inputs)
        self._values, self._derived = values, derived
        self._flags = [(vars(each), each.training) for each in module.modules()]
        is_narrow = self.autocast[1] or any(x.itemsize == 2 for x in (*inputs, *self.parameters))
        self._tolerance = _IN_16_BITS if is_narrow else _IN_32_BITS
        self.calls = self._repeats = 0
        self.obstacle: ObstacleError | None = None
        """What a backward pass has found, for the next call to act on."""
        self.watched: object = None
        """It keeps the tensors of the call that was watched, until their backward pass."""

    def error(self, complaint: str) -> Exception:
        return ObstacleError(complaint)

    def run(self, inputs: Sequence[Tensor], parameters: Sequence[Tensor]) -> Any:
        """The trainer may have changed a setting since the call that this run repeats."""
        with self._values.as_they_were(), contextlib.ExitStack() as undo:
            for members, was_training in self._flags:
                undo.callback(members.__setitem__, "training", members["training"])
                members["training"] = was_training
            undo.callback(self._derived.replace)
            self._require_constant("reads")
            found = nesting.call(Level.CLOSED, super().run, inputs, parameters)
            self._values.accept_new_keys()
            self._require_constant("writes to")
            return found

    def _require_constant(self, verb: str) -> None:
        if change := self._values.change():
            raise ObstacleError(f"it {verb} {change.path}, which changes")

    def capture(self, pool: Pool, inputs: Sequence[Tensor], shapes: Shapes) -> Capture:
        """Raises `ObstacleError` or `NoMemoryError`. It leaves no trace in the model."""
        watch, scope = Watch(), Scope()
        with self._rehearsing(), self.undisturbed(), watch.with_waits():
            before = torch.cuda.memory_allocated(self.device)
            padded = [copies.padded(x.detach(), s) for x, s in zip(inputs, shapes, strict=True)]
            run = Run(self, padded, scope)
            activations = torch.cuda.memory_allocated(self.device) - before
            expected = [each.detach() for each in run.outputs]
            del run, padded
        self._keep_for_this_stream(list(scope.constants.values()))
        if watch.obstacle:
            raise ObstacleError(watch.obstacle)
        # The backward pass takes up to half as much again. Whatever the graphs hold must also be
        # free outside them, for the checks and for the shapes that run eagerly.
        needed = bytes_in_pools(self.device) + max(0, 1.5 * activations - pool.bytes)
        total = torch.cuda.get_device_properties(self.device).total_memory
        if before + 2 * needed > _USABLE_MEMORY * total:
            raise NoMemoryError

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            capture = Capture(self, pool, inputs, shapes, Scope(scope.constants), Watch())
        pool.take(None)
        with self.undisturbed(), torch.no_grad(), Scope().entered():
            found = capture.forward(inputs, capture.output_shapes)
        if not (error := error_between(found, expected, False)) <= self._tolerance:
            raise _difference("results", error)
        return capture

    def first_backward(self, call: replay.Call, pattern: Pattern, upstream: Gradients) -> Gradients:
        """The trainer gets the eager gradients, so a fault here costs it nothing."""
        watch = Watch()
        expected = None
        with (
            contextlib.suppress(torch.cuda.OutOfMemoryError),
            self._rehearsing(),
            watch.with_waits(),
        ):
            expected = call.eager_backward(pattern.wanted, upstream)
        if expected is None:  # The graph's forward pass has been checked, and is all there is.
            self.obstacle = ObstacleError("there was no memory to check a graph", is_fault=True)
            return call.replay_backward(pattern, upstream)
        self._keep_for_this_stream(expected)
        if watch.obstacle:
            self.obstacle = ObstacleError(watch.obstacle)
        if self.obstacle:
            return expected
        try:
            with self.undisturbed():
                found = call.replay_backward(pattern, upstream)
        except RuntimeError as error:
            self.obstacle = ObstacleError.of(error)
            return expected
        if are_finite(expected):  # A step in float16 may overflow, and then shows nothing.
            # Autograd's thread times cuDNN's kernels anew, and may choose others, in TF32.
            tolerance = _IN_16_BITS if torch.backends.cudnn.benchmark else self._tolerance
            if (gap := error_between(found, expected, True)) <= tolerance:
                call.capture.trusted.add(pattern)
            else:
                self.obstacle = _difference("gradients", gap)
        return expected

    def before_eager_backward(self, reason: str) -> None:
        self._repeats += 1
        if self._repeats >= max(_MAX_REPEATS, self.calls / 4):
            self.obstacle = ObstacleError(reason)

    def _keep_for_this_stream(self, tensors: Sequence[Tensor | None]) -> None:
        stream = torch.cuda.current_stream(self.device)
        for each in tensors:
            if each is not None:
                each.record_stream(stream)

    @contextlib.contextmanager
    def _rehearsing(self) -> Iterator[None]:
        """The network's warnings were given in the calls that were watched."""
        with rehearsing(self.device), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield


def _difference(what: str, error: float) -> ObstacleError:
    reason = f"a replay's {what} differ from an eager pass's, by {error:.0e}"
    return ObstacleError(reason, is_fault=True)
