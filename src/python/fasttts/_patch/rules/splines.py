"""The rational-quadratic spline of Durkan et al. (2019), as VITS's duration predictor uses it."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fasttts._patch.check import audit, proof
from fasttts._patch.check.isolation import Draw
from fasttts._patch.check.runs import Arguments, Operation, Run, Unsupported
from fasttts._patch.check.trials import require_no_other_tensor
from fasttts._patch.edits import Edits, Rule
from fasttts._patch.fusion.graph import examples_of, nodes_in
from fasttts._patch.fusion.tracer import Tracer
from fasttts._patch.fusion.values import as_arguments
from fasttts._patch.sites import Replacement

_MAKERS = "zeros_like", "empty_like", "new_zeros", "new_empty", "zeros", "clone"


def with_linear_tails(
    inputs: Tensor,
    unnormalized_widths: Tensor,
    unnormalized_heights: Tensor,
    unnormalized_derivatives: Tensor,
    inverse: bool = False,
    tail_bound: float = 1.0,
    min_bin_width: float = 1e-3,
    min_bin_height: float = 1e-3,
    min_derivative: float = 1e-3,
) -> Any:
    """Returns the outputs and the logarithm of their slope. Beyond the bound it is the identity.

    Picking out the inputs within the bound would make the host wait to learn how many there are.
    So the spline is found everywhere, at zero for the others, and `where` chooses.
    """
    bins = unnormalized_widths.shape[-1]
    if max(min_bin_width, min_bin_height) * bins > 1:
        return NotImplemented

    def knots(logits: Tensor, least: float) -> Tensor:
        shares = least + (1 - least * bins) * logits.float().softmax(-1)
        inner = tail_bound * (2 * shares[..., :-1].cumsum(-1) - 1)
        return functional.pad(
            functional.pad(inner, (1, 0), value=-tail_bound), (0, 1), value=tail_bound
        )

    xs, ys = knots(unnormalized_widths, min_bin_width), knots(unnormalized_heights, min_bin_height)
    inner_slopes = min_derivative + functional.softplus(unnormalized_derivatives.float())
    table = torch.stack([xs, ys, functional.pad(inner_slopes, (1, 1), value=1.0)])

    inside = inputs.abs() <= tail_bound
    given = torch.where(inside, inputs.float(), 0)
    index = (given[..., None] >= (ys if inverse else xs)[..., 1:-1]).sum(-1, keepdim=True)
    index = index.expand(3, *index.shape)
    x0, y0, d0 = table.gather(-1, index).squeeze(-1)
    x1, y1, d1 = table.gather(-1, index + 1).squeeze(-1)
    width, height = x1 - x0, y1 - y0
    slope = height / width
    bend = d0 + d1 - 2 * slope

    if inverse:
        rise = given - y0
        a, b, c = height * (slope - d0) + rise * bend, height * d0 - rise * bend, slope * rise
        along = 2 * c / (b + (b * b + 4 * a * c).clamp_min(0).sqrt())
    else:
        along = (given - x0) / width
    rest = 1 - along
    denominator = slope + bend * along * rest
    numerator = (d1 * along + 2 * slope * rest) * along + d0 * rest * rest
    log_slope = (numerator * (slope / denominator).square()).log()
    if inverse:
        outputs, log_slope = x0 + along * width, -log_slope
    else:
        outputs = y0 + height * along * (slope * along + d0 * rest) / denominator
    return (
        torch.where(inside, outputs.to(inputs.dtype), inputs),
        torch.where(inside, log_slope.to(inputs.dtype), 0),
    )


@dataclasses.dataclass(frozen=True)
class Constants:
    """The spline of one fork."""

    inverse: bool
    bound: float
    min_width: float
    min_height: float
    min_slope: float

    def __call__(self, *arguments: Any) -> Any:
        return with_linear_tails(*arguments[:4], *vars(self).values())


class Spline(Replacement):
    """The first four arguments are the inputs, and the logits of the widths, heights and slopes."""

    effect = "needs no boolean indexing"
    operations = frozenset(
        {"softmax", "softplus", "cumsum", "gather", "searchsorted", "where", "abs"}
        | {"ge", "le", "gt", "lt", "and", "bitwise_not", "logical_and", "logical_not"}
    )
    # Its input is within the spline's domain, and in the inverse its discriminant is not negative.
    assertions = 2
    tolerance = 3e-4
    fixed_axes = (1, -1), (2, -1), (3, -1)

    def probes(self, given: Arguments, draw: Draw) -> Iterator[Arguments]:
        inputs, *logits = given[:4]
        if not all(isinstance(each, Tensor) and each.dim() for each in given[:4]):
            raise Unsupported("its first four arguments are not tensors")
        shape = [2, *[1] * (inputs.dim() - 2), 80] if inputs.dim() > 1 else [160]
        # These are on both sides of any likely bound.
        values = torch.logspace(-2, 2, 80, device="cpu")
        values = torch.cat([values, -values]).view(shape)
        # Very negative logits leave a bin with only its least width, height or slope.
        for lowest in (0, -12):
            knots = [0.5 * draw.normal(*shape, each.shape[-1]) for each in logits]
            for index, each in enumerate(knots):
                each[..., index % each.shape[-1]] += lowest
            tensors = zip(given[:4], (values, *knots), strict=True)
            yield *(draw.like(*pair, has_gradient=not lowest) for pair in tensors), *given[4:]

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterator[Callable[..., Any]]:
        require_no_other_tensor(runs)
        bound, least = _constants_in(runs[0])
        inverse = any(map(_is_root, audit.effective(runs[0])))
        if reason := audit.unknown_operation_in(runs, self.operations, 1 + inverse):
            raise Unsupported(reason)
        for width, height in (least[:2], least[1::-1]):
            yield Constants(inverse, bound, width, height, least[2])

    def traced(self, tracer: Tracer, method: str, args: Any, options: Any) -> Any:
        """In a graph it is one node, which the rule `flows` can give to the kernel."""
        given = as_arguments(tuple(args))
        function: Any = tracer.callees[-1].function
        if function and not self.is_stopped and not any(nodes_in(given[4:])):
            checked = self.checked(examples_of(given), proof.as_original(function, self.function))
            if not isinstance(checked, str) and checked.serve:
                tracer.guards.require(f"{tracer.guards.name_of(checked.settings)}.hold(())")
                tracer.sites[self] = None
                return tracer.tensors.record("spline", checked.serve, *given[:4])
        raise Unsupported("its spline is not replaced")


def _is_root(operation: Operation) -> bool:
    """Only the inverse solves a quadratic equation."""
    is_power = operation.name == "pow" and _numbers_in(operation) == [0.5]
    return is_power or operation.name in ("sqrt", "rsqrt")


def _constants_in(run: Run) -> tuple[float, list[float]]:
    """The tails' bound, and the numbers that are added to the two softmaxes and the softplus."""
    comparisons = (each for each in audit.effective(run) if each.name in ("ge", "le", "gt", "lt"))
    bounds = [abs(number) for each in comparisons for number in _numbers_in(each)]
    origins: dict[int, Operation] = {}
    least: dict[Operation, float] = {}
    for each in run.operations:
        origin = next((origins[id(x)] for x in each.inputs if id(x) in origins), None)
        if each.name in ("softmax", "softplus"):
            origins[id(each.result)], least[each] = each, 0.0
        elif origin is not None and each.name == "mul":
            origins[id(each.result)] = origin
        elif origin is not None and each.name == "add" and not least[origin]:
            least[origin] = sum(_numbers_in(each))
    ordered = sorted(least, key=lambda each: each.name)
    if not bounds or [each.name for each in ordered] != ["softmax", "softmax", "softplus"]:
        raise Unsupported("it is not a rational-quadratic spline with linear tails")
    return bounds[0], [least[each] for each in ordered]


def _numbers_in(operation: Operation) -> list[float]:
    given = *operation.arguments, *operation.options.values()
    return [float(each) for each in given if isinstance(each, int | float)]


def _find(edits: Edits) -> None:
    for function in edits.source.functions:
        is_spline = function.reaches("softplus") and function.reaches("cumsum")
        # The function that sets the tails aside is the one that makes the outputs.
        has_tails = not function.calls.isdisjoint(_MAKERS)
        if is_spline and has_tails and len(function.parameters) >= 4 and not function.is_method:
            edits.replace(function, Spline())


RULE = Rule("splines", rb"softplus", _find)
