"""Compares a rule's candidates with a trainer's own function, on the device that will train."""

import contextlib
import dataclasses
import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from fasttts._patch.check import audit
from fasttts._patch.check.isolation import Draw, RandomState, isolated, running_originals
from fasttts._patch.check.runs import Arguments, Run, Unsupported, Unusual, observe, tensors_in
from fasttts._patch.check.settings import Settings
from fasttts._patch.source import Function

if TYPE_CHECKING:
    from fasttts._patch.sites import Replacement


@dataclasses.dataclass
class Proven:
    function: Callable[..., Any]
    settings: Settings
    method: str
    """How it was checked, for the report."""


def function_of(frame: types.FrameType, function: Function) -> Callable[..., Any]:
    """The function that is running in a frame, without its decorators. It takes no keywords."""
    while frame.f_code.co_filename != function.source.path and frame.f_back:
        frame = frame.f_back  # A site's subclass may have calls of its own in between.
    return as_original(function_in(frame), function)


def function_in(frame: types.FrameType) -> types.FunctionType:
    code = frame.f_code
    cells = tuple(types.CellType(frame.f_locals.get(name)) for name in code.co_freevars)
    return types.FunctionType(code, frame.f_globals, closure=cells)


def function_named(function: Function) -> Callable[..., Any] | None:
    """As `function_of`, for a function that its module has by name."""
    found = getattr(sys.modules.get(function.source.module), function.name, None)
    found = inspect.unwrap(found) if callable(found) else None
    return as_original(found, function) if isinstance(found, types.FunctionType) else None


def by_position(copy: types.FunctionType, function: Function) -> Callable[..., Any]:
    count = copy.__code__.co_argcount
    keywords = function.parameters[count:]
    return lambda *given: copy(*given[:count], **dict(zip(keywords, given[count:], strict=True)))


def as_original(copy: types.FunctionType, function: Function) -> Callable[..., Any]:
    return running_originals()(by_position(copy, function))


def device_of(arguments: Arguments) -> torch.device:
    devices = [each.device for each in tensors_in(arguments)]
    return next((each for each in devices if each.type != "cpu"), torch.device("cpu"))


def is_mixed(arguments: Arguments) -> bool:
    return torch.is_autocast_enabled(device_of(arguments).type) or any(
        each.is_floating_point() and each.dtype != torch.float32 for each in tensors_in(arguments)
    )


def prove(site: "Replacement", original: Callable[..., Any], given: Arguments) -> Proven:
    """Returns the first candidate that agrees with the original, or raises `Unsupported`.

    Values and gradients are compared in float32 with autocast off, where a wrong constant cannot
    hide in the rounding. A call in 16 bits is then tried as it is, to learn its result's types.
    """
    device, settings = device_of(given), Settings(given)
    try:
        with isolated(device), site.conditions(given), refusing("the check"):
            with torch.autocast(device.type, enabled=False):
                function = _agreeing(site, original, given, settings)
            if is_mixed(given):
                function = _with_types_of(original, function, site, given)
    except Unsupported as error:
        error.settings = settings
        raise
    finally:
        settings.remember(given)
    return Proven(function, settings, f"it agreed with the original on {device}")


@contextlib.contextmanager
def refusing(what: str) -> Iterator[None]:
    try:
        yield
    except Unsupported:
        raise
    except Exception as error:
        message = str(error).partition("\n")[0]
        raise Unsupported(f"{what} raised {type(error).__name__}: {message}") from error


def _agreeing(
    site: "Replacement", original: Callable[..., Any], given: Arguments, settings: Settings
) -> Callable[..., Any]:
    device = device_of(given)
    state, runs, expected = RandomState(device), [], {}
    for index, probe in enumerate(site.probes(given, Draw(device, widens=True))):
        try:
            with refusing("on the check's input, its own code"):
                run = observe(original, probe, settings)
                run.state = site.state
                expected[index] = _outcome(site, probe, run.result)
            runs.append(run)
        except Unsupported:
            if not isinstance(probe, Unusual):
                raise
    if state.has_changed():
        raise Unsupported("it draws random numbers")
    if site.is_audited:
        _audit(site, runs)

    reasons = []
    for candidate in site.candidates(given, runs):
        try:
            for index, probe in enumerate(site.probes(given, Draw(device, widens=True))):
                with refusing("the replacement"):
                    result = candidate(*probe) if index in expected else NotImplemented
                    if not (isinstance(probe, Unusual) and result is NotImplemented):
                        found = _outcome(site, probe, result)
                        _require_same(found, expected[index], site.tolerance)
            return candidate
        except Unsupported as error:
            reasons.append(str(error))
    raise Unsupported(reasons[0] if reasons else "its code is not of a form that the rule knows")


def _audit(site: "Replacement", runs: list[Run]) -> None:
    functions = dict.fromkeys(function for run in runs for function, _ in run.calls)
    reason = audit.side_effect_in(functions, site.state)
    if reason := reason or audit.unseen_in(runs, site.operations, site.assertions):
        raise Unsupported(reason)


def _outcome(site: "Replacement", probe: Arguments, result: Any) -> dict[str, Any]:
    """A call's values, and the gradients of a random mix of them. No `.grad` is written."""
    if result is NotImplemented:
        raise Unsupported("its arguments are beyond the replacement's limits")
    values, variables = site.compared(probe, result), site.variables(probe)
    roots = [each for each in tensors_in(values) if each.grad_fn is not None]
    gradients: Any = [None] * len(variables)
    if roots and variables:
        draw = Draw(device_of(probe), widens=False)
        weights = [draw.like(root, draw.normal(*root.shape)) for root in roots]
        gradients = torch.autograd.grad(roots, variables, weights, allow_unused=True)
    return {"values": values, "gradients": list(gradients)}


def _require_same(found: dict[str, Any], expected: dict[str, Any], tolerance: float) -> None:
    for what in found:
        (ours, our_form), (theirs, their_form) = (tree_flatten(x[what]) for x in (found, expected))
        if our_form != their_form:
            raise Unsupported("it returns other things than the replacement does")
        for a, b in zip(ours, theirs, strict=True):
            if not (error := _error(a, b)) <= tolerance:
                size = f", by {error:.1e} of their size" if error < torch.inf else ""
                raise Unsupported(f"its {what} differ from the replacement's{size}")


def _error(ours: Any, theirs: Any) -> float:
    """The largest difference as a fraction of the largest element, where theirs are finite."""
    if not all(isinstance(each, Tensor | int | float) for each in (ours, theirs)):
        return 0.0 if ours is theirs else torch.inf
    if isinstance(theirs, Tensor) and (
        not isinstance(ours, Tensor) or (ours.dtype, ours.device) != (theirs.dtype, theirs.device)
    ):
        return torch.inf
    a, b = (torch.as_tensor(each).detach().cpu().double() for each in (ours, theirs))
    if a.shape != b.shape:
        return torch.inf
    a, b = a[b.isfinite()], b[b.isfinite()]
    if torch.equal(a, b):
        return 0.0
    return ((a - b).abs().max() / b.abs().max()).item()


def _with_types_of(
    original: Callable[..., Any], ours: Callable[..., Any], site: "Replacement", given: Arguments
) -> Callable[..., Any]:
    """Returns `ours`, with its results cast to the types that the original's have in 16 bits."""
    device = device_of(given)
    outcomes = []
    for function, what in ((original, "in 16 bits, its own code"), (ours, "the replacement")):
        probe = next(iter(site.probes(given, Draw(device, widens=False))))
        with refusing(what):
            outcomes.append((probe, function(*probe)))
    (probe, theirs), (our_probe, found) = outcomes
    if found is NotImplemented:
        raise Unsupported("its arguments are beyond the replacement's limits")
    pairs = zip(tree_flatten(found)[0], tree_flatten(theirs)[0], strict=True)
    casts = {
        index: b.dtype
        for index, (a, b) in enumerate(pairs)
        if type(a) is Tensor and isinstance(b, Tensor) and a.dtype != b.dtype
    }

    def cast(result: Any) -> Any:
        if result is NotImplemented:
            return result
        leaves, form = tree_flatten(result)
        for index, dtype in casts.items():
            leaves[index] = leaves[index].to(dtype)
        return tree_unflatten(leaves, form)

    # The original rounds at every step, so this can only catch a branch for 16 bits that is wrong.
    rounded = site.compared(our_probe, cast(found)), site.compared(probe, theirs)
    _require_same({"values in 16 bits": rounded[0]}, {"values in 16 bits": rounded[1]}, 0.25)
    return functools.wraps(ours)(lambda *given: cast(ours(*given))) if casts else ours
