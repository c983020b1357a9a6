"""The norm of a model's gradients, which trainers read once for each parameter."""

import ast
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from torch import Tensor

from fasttts._patch.check.isolation import Draw
from fasttts._patch.check.runs import Arguments, Run, Unsupported
from fasttts._patch.edits import Edits, Rule
from fasttts._patch.sites import Replacement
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

        def parameter(size: int, scale: float | None) -> Tensor:
            made = draw.like(like, draw.normal(size, 3), has_gradient=True)
            made.grad = None if scale is None else draw.like(like, scale * draw.normal(size, 3))
            return made

        for scale in (1.0, 1e-9, 1e9):
            sizes = (5, scale), (2, None), (9, scale / 10)
            yield [parameter(*each) for each in sizes], *given[1:]
        yield [parameter(2, None)], *given[1:]

    def compared(self, arguments: Arguments, result: Any) -> Any:
        return result, [parameter.grad for parameter in arguments[0]]

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        limits = {each.argument(2, "max") for each in runs[0].operations if each.name == "clamp"}
        limit = next(iter(limits), None)
        if len(limits) > 1 or not isinstance(limit, int | float | None):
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


def _find(edits: Edits) -> None:
    for function in edits.source.functions:
        takes_norms = not function.calls.isdisjoint({"norm", "vector_norm"})
        reads = not function.calls.isdisjoint({"item", "float"})
        returns = any(isinstance(node, ast.Return) and node.value for node in function.nodes)
        is_free = function.parameters and not function.is_method
        if is_free and takes_norms and reads and returns and "grad" in function.attributes:
            site, name = GradientNorm(), function.parameters[0]
            edits.replace(function, site, before=f"{name} = _site.prepared({name})")


RULE = Rule("gradient_norm", rb"\.grad\b", _find, is_general=True)
