"""A callee's forward pass at one shape as a CUDA graph, and its backward passes as others.

Which outputs get a gradient shows only in a backward pass, so that is when its graph is captured.
`torch.cuda.make_graphed_callables` must guess instead. It also needs autocast's cache off, with
which every step of a decoder would cast and keep its own copy of the weights.
"""

import contextlib
import functools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fasttts import _failures
from fasttts._graphs import copies
from fasttts._graphs.callee import Callee, Gradients, Pattern
from fasttts._graphs.copies import Shape
from fasttts._graphs.pool import Pool, borrowed, uninitialized
from fasttts._graphs.run import Run
from fasttts._graphs.scope import Scope


class _Backward(NamedTuple):
    graph: torch.cuda.CUDAGraph
    upstream: list[Tensor]
    gradients: Gradients


class Capture:
    """It owns none of its pool's memory, so the pool is about as large as its largest capture."""

    def __init__(
        self,
        callee: Callee,
        pool: Pool,
        inputs: Sequence[Tensor],
        shapes: Sequence[Shape],
        scope: Scope,
        watch: contextlib.AbstractContextManager[Any] | None = None,
    ) -> None:
        """`shapes` are those to which the inputs are padded. `watch` is entered for each graph."""
        self.callee, self.pool, self.shapes = callee, pool, shapes
        self._watch = watch or contextlib.nullcontext()
        self._backward: dict[Pattern, _Backward] = {}
        self.trusted: set[Pattern] = set()
        self.is_outdated = False
        """Whether a backward pass has needed a graph that can no longer be added."""

        layouts = list(map(copies.layout_of, inputs, shapes))

        def forward() -> tuple[list[Tensor], Run]:
            with self._watch:
                statics = [uninitialized(each, pool.device) for each in layouts]
                return statics, Run(callee, statics, scope)

        if other := pool.unfinished():
            other._run = None
        self._graph, (statics, run) = pool.record(forward)
        self._run: Run | None = run if callee.has_gradients else None
        pool.unfinished = weakref.ref(self)

        self._inputs = list(map(borrowed, statics))
        self._statuses = [(name, quiet) for name, _, quiet in scope.statuses]
        self._results = [*map(borrowed, run.outputs), *(borrowed(x[1]) for x in scope.statuses)]
        self._constants = scope.constants
        self.structure = run.structure
        self.output_shapes = [each.shape for each in run.outputs]
        self.is_differentiable = [each.requires_grad for each in run.outputs]
        self.is_reached, has_other_leaves = run.reached()
        if has_other_leaves:
            raise callee.error(
                "it uses a tensor that needs a gradient, and is neither an input nor a parameter"
            )
        indices = {id(leaf): index for index, leaf in enumerate(run.leaves)}
        self.skippable = [
            ([indices[id(each)] for each in group], decide)
            for group, decide in scope.skippable
            if all(id(each) in indices for each in group)
        ]

    def forward(self, inputs: Sequence[Tensor], output_shapes: Sequence[Shape]) -> list[Tensor]:
        """The results are copied out of the pool, so they are the caller's to keep."""
        copies.fill(self._inputs, inputs)
        self._graph.replay()
        count = len(output_shapes)
        corners = map(copies.corner, self._results, output_shapes)
        found = copies.copies_of([*corners, *self._results[count:]])
        for (operation, quiet), status in zip(self._statuses, found[count:], strict=True):
            _failures.report(operation, status, quiet)
        return found[:count]

    def can_serve(self, pattern: Pattern) -> bool:
        return pattern in self._backward or self._run is not None

    def backward(
        self, pattern: Pattern, upstream: Gradients, input_shapes: Sequence[Shape]
    ) -> Gradients:
        if pattern not in self._backward:
            self._record_backward(self.callee.patterns_with(pattern))
        graph, statics, gradients = self._backward[pattern]
        copies.fill(statics, [each for each in upstream if each is not None])
        graph.replay()
        present = [
            copies.corner(each, input_shapes[index]) if index < len(input_shapes) else each
            for index, each in enumerate(gradients)
            if each is not None
        ]
        found = iter(copies.copies_of(present))
        return [None if each is None else next(found) for each in gradients]

    def _record_backward(self, patterns: list[Pattern]) -> None:
        run, self._run = self._run, None
        assert run is not None

        def backward(pattern: Pattern) -> tuple[Gradients, Gradients]:
            with self._watch:
                pairs = zip(run.outputs, pattern.given, strict=True)
                upstream = [uninitialized(x, x.device) if flag else None for x, flag in pairs]
                return upstream, run.gradients(upstream, pattern.wanted, pattern != patterns[-1])

        for pattern in patterns:
            if len(pattern.given) == len(run.outputs):
                graph, (upstream, found) = self.pool.record(functools.partial(backward, pattern))
                statics = [borrowed(each) for each in upstream if each is not None]
                gradients = [None if each is None else borrowed(each) for each in found]
                self._backward[pattern] = _Backward(graph, statics, gradients)
                del upstream, found  # The next graph can use their memory.
