"""The norm of a model's gradients, which trainers read once for each parameter."""

import ast
import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from torch import Tensor

from fasttts._patch.check.isolation import Draw
from fasttts._patch.check.runs import Arguments, Run, Unsupported
from fasttts._patch.check.trials import require_no_other_tensor
from fasttts._patch.edits import Edits, Rule
from fasttts._patch.sites import Replacement
from fasttts._patch.source import Function
from fasttts.compat.vits import clip_grad_value_


class GradientNorm(Replacement):
    """The first argument has the parameters. The order and any clipping value are observed."""

    effect = "returns the norm as a tensor, with no read"
    operations = frozenset({"grad", "norm", "vector_norm", "item", "float", "clamp"})

    def prepared(self, parameters: Any) -> Any:
        """A generator can be read only once, and the trainer's own code may need it."""
        return list(parameters) if isinstance(parameters, Iterator) else parameters

    def kind_of(self, arguments: Arguments) -> tuple[Hashable, ...]:
        first = _first_of(arguments[0])
        return super().kind_of((first, *arguments[1:]))

    def probes(self, given: Arguments, draw: Draw) -> Iterator[Arguments]:
        if (like := _first_of(given[0])) is None:
            raise Unsupported("it was not given a list of parameters")

        def parameter(shape: tuple[int, ...], scale: float | None) -> Tensor:
            # A parameter that was frozen after a backward pass still has its gradient.
            made = draw.like(like, draw.normal(*shape), has_gradient=len(shape) != 4)
            made.grad = None if scale is None else draw.like(like, scale * draw.normal(*shape))
            return made

        for scale in (1.0, 1e-9, 1e9):
            others = (parameter(shape, scale) for shape in ((5, 3), (2, 3, 2), (2, 1, 2, 1), ()))
            yield [parameter((2,), None), parameter((9,), scale / 10), *others], *given[1:]
        yield [parameter((2,), None)], *given[1:]
        yield [parameter((2,), math.nan)], *given[1:]
        yield [parameter((2,), math.inf)], *given[1:]

    def compared(self, arguments: Arguments, result: Any) -> Any:
        return result, [parameter.grad for parameter in arguments[0]]

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        require_no_other_tensor(runs)
        clamps = (each for each in runs[0].operations if each.name == "clamp")
        bounds = {(each.argument(1, "min"), each.argument(2, "max")) for each in clamps}
        limit = next(iter(bounds))[1] if bounds else None
        if bounds and not (isinstance(limit, int | float) and bounds == {(-limit, limit)}):
            raise Unsupported("it clips in a way that the rule does not know")

        norms = (each for each in runs[0].operations if each.name in ("norm", "vector_norm"))
        order = next((each.argument(1, "p", each.options.get("ord")) for each in norms), None)
        order = order if isinstance(order, int | float) else 2

        def norm(parameters: Any, *_: object) -> Any:
            # Ours would count a parameter that is listed twice only once.
            if len(set(map(id, parameters))) != len(parameters):
                return NotImplemented
            try:
                return clip_grad_value_(parameters, limit, order)
            except (TypeError, ValueError):  # They are sparse or on several devices, and unchanged.
                return NotImplemented

        yield norm


def _first_of(parameters: Any) -> Tensor | None:
    first = parameters[0] if isinstance(parameters, list | tuple) and parameters else None
    return first if isinstance(first, Tensor) else None


def _measures_gradients(function: Function) -> bool:
    if function.is_method or not function.parameters:
        return False
    returns = any(isinstance(node, ast.Return) and node.value for node in function.nodes)
    # A helper may take the norm of each parameter, but the loop is the function's own.
    loops = any(isinstance(node, ast.For | ast.comprehension) for node in function.nodes)
    if not (loops or "map" in function.calls):
        return False
    parts = function.reached if len(function.reached) <= 3 else [function]
    calls = {name for each in parts for name in each.calls}
    has_gradients = any("grad" in each.attributes for each in parts)
    reads_norms = calls & {"norm", "vector_norm"} and calls & {"item", "float"}
    return bool(returns and has_gradients and reads_norms) and "backward" not in calls


def _find(edits: Edits) -> None:
    found = [function for function in edits.source.functions if _measures_gradients(function)]
    for function in found:
        if not any(each in found for each in function.reached[1:]):
            site, name = GradientNorm(), function.parameters[0]
            edits.replace(function, site, before=f"{name} = _site.prepared({name})")


RULE = Rule("gradient_norm", rb"\.grad\b", _find, is_general=True)
