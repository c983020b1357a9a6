"""A site is what an edited function calls. It decides whose code serves each call."""

import contextlib
import dataclasses
import sys
import warnings
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from fasttts._checks import REAL
from fasttts._patch import compiling, registry, report
from fasttts._patch.check import proof, settings
from fasttts._patch.check.isolation import Draw, checking
from fasttts._patch.check.runs import Arguments, Run, Unsupported
from fasttts._patch.source import Function
from fasttts._plain import constant_when_compiled, needs_plain

if TYPE_CHECKING:
    from fasttts._patch.fusion.tracer import Tracer

MAX_KINDS = 24
"""A function with more kinds of call than this has an argument or a setting that keeps changing."""


class Site:
    """Serves an edit that needs no check. Edited code calls `is_on` to choose its branch."""

    effect = ""
    name: str
    """Its name in the registry."""
    place: report.Place
    can_stop = True
    """Whether the edited code asks the site, and so can go back to the trainer's own."""
    is_listed = True
    """Whether its own place is in the report."""
    is_stopped = False
    _has_warned = False

    def __init__(self, effect: str = "") -> None:
        self.effect = effect or self.effect

    def is_on(self) -> bool:
        """Counts a call, and says whether the new code is to serve it."""
        if not compiling.is_compiling() and checking.runs_originals:
            return False
        if self.is_stopped or needs_plain():
            self.decline(self.place.reason if self.is_stopped else _TRANSFORMED)
            return False
        self.count()
        return True

    def counted(self, value: Any = None) -> Any:
        """Counts a call of an edit that is always in force, and returns its argument."""
        self.count()
        return value

    def traced(self, tracer: "Tracer", method: str, args: Any, options: Any) -> Any:
        """Stands for a call of one of its methods in a function that is being traced."""
        if method == "counted":
            tracer.sites[self] = None
            return args[0] if args else None
        raise Unsupported(f"the rule {self.place.rule} serves a part of it")

    def count(self) -> None:
        if compiling.is_compiling() or checking.is_active:
            return
        self.place.calls += 1
        if not self.place.replaced and not self.is_stopped:
            self.place.replaced = True
            report.refresh()

    def decline(self, reason: str, warns: bool = False) -> Any:
        """Counts a call that the trainer's own code will serve, and returns `NotImplemented`."""
        if compiling.is_compiling() or checking.is_active:
            return NotImplemented
        place = self.place
        place.own_calls += 1
        if place.reason != reason:
            place.reason = reason
            place.replaced = place.replaced and place.calls > 0
            report.refresh()
        if warns and not self._has_warned:
            self._has_warned = True
            warnings.warn(f"fasttts.patch left {place.name} alone: {reason}", stacklevel=3)
        return NotImplemented

    def stop(self, reason: str) -> None:
        """Leaves every later call to the trainer's own code."""
        self.is_stopped, self.place.replaced, self.place.reason = True, False, reason
        report.refresh()


_TRANSFORMED = "it was called for tracing, export, forward mode or torch.func"


@dataclasses.dataclass
class _Checked:
    """The outcome for one kind of call. It holds for as long as the settings do."""

    settings: settings.Settings
    serve: Callable[..., Any] | None
    reason: str = ""


class Replacement(Site):
    """Serves a function's calls, once it has agreed with that function for each kind of call.

    A rule's subclass gives the inputs to try, and the functions that may be the same.
    """

    function: Function
    operations: frozenset[str] = frozenset()
    """The torch operations that the rule accounts for, beyond `audit.ARITHMETIC`."""
    assertions = 0
    """How many of the function's assertions about its data the replacement makes needless."""
    tolerance = 1e-4
    """The largest error in float32, as a fraction of the largest element of each tensor."""
    fixed_axes: tuple[tuple[int, int], ...] = ()
    """Each argument and axis whose size is part of a call's kind."""
    state: tuple[str, ...] = ()
    """The attributes that the function may write to, since the rule keeps and compares them."""
    is_audited = True
    """Whether the function must have no side effect, untried branch or unknown operation."""

    def __init__(self, effect: str = "") -> None:
        super().__init__(effect)
        self._kinds: dict[Hashable, list[_Checked]] = {}
        self._checks: dict[Hashable, int] = {}

    def probes(self, given: Arguments, draw: Draw) -> Iterable[Arguments]:
        """Makes small inputs of the same kind as a real call's, or raises `Unsupported`.

        It is called anew for each function that is tried. Gradients are compared for every tensor
        that requires them.
        """
        raise NotImplementedError

    def candidates(self, given: Arguments, runs: list[Run]) -> Iterable[Callable[..., Any]]:
        """Gives functions to try, from what the original did with each probe.

        They take the original's arguments by position, and may return `NotImplemented`. They must
        not keep `given`, whose tensors and modules belong to one call.
        """
        raise NotImplementedError

    def compared(self, arguments: Arguments, result: Any) -> Any:
        """What must agree after a call. The arguments are included, since it may write to them."""
        return result, [each for each in arguments if isinstance(each, Tensor)]

    def variables(self, arguments: Arguments) -> list[Tensor]:
        """The tensors whose gradients must agree."""
        return [each for each in arguments if isinstance(each, Tensor) and each.requires_grad]

    def conditions(self, given: Arguments) -> contextlib.AbstractContextManager[Any]:
        """Holds during a check, to turn dropout off for example."""
        return contextlib.nullcontext()

    def kind_of(self, arguments: Arguments) -> tuple[Hashable, ...]:
        """Calls of the same kind share a check. Most sizes are no part of it."""
        kind = [settings.kind_of(each) for each in arguments]
        for index, axis in self.fixed_axes:
            kind.append(getattr(arguments[index], "shape", ())[axis:][:1])
        return tuple(kind)

    def check(self, original: Callable[..., Any], given: Arguments) -> proof.Proven:
        """Finds the function that serves calls of this kind, or raises `Unsupported`."""
        return proof.prove(self, original, given)

    def __call__(self, *arguments: Any) -> Any:
        if compiling.is_compiling():
            return self._while_compiling(arguments)
        if checking.runs_originals:
            return NotImplemented
        if self.is_stopped:
            return self.decline(self.place.reason, warns=True)
        if needs_plain():
            return self.decline(_TRANSFORMED)
        checked = self.checked(arguments)
        if isinstance(checked, str):
            return self.decline(checked)
        if checked.serve is None:
            return self.decline(checked.reason, warns=True)
        result = checked.serve(*arguments)
        if result is NotImplemented:
            return self.decline("the call is beyond the replacement's limits")
        self.count()
        return result

    def checked(self, arguments: Arguments, original: Any = None) -> _Checked | str:
        """The outcome for a call's kind, or the reason why that cannot be found now.

        By default the original is the trainer's function that is calling the site.
        """
        kind = (
            self.kind_of(arguments),
            torch.is_autocast_enabled(),
            torch.is_autocast_enabled("cpu"),
        )
        for checked in self._kinds.get(kind, ()):
            if checked.settings.hold(arguments):
                return checked
        if reason := why_not_now(arguments) or self._why_no_more(arguments):
            return reason
        original = original or proof.function_of(sys._getframe(1), self.function)
        self._kinds.setdefault(kind, []).append(checked := self._check(arguments, original))
        return checked

    def _while_compiling(self, arguments: Arguments) -> Any:
        """Dynamo cannot trace a check, so that runs on stand-ins while the graph is being made."""
        described = compiling.described(arguments, self.fixed_axes)
        if described is None or self.is_stopped or needs_plain():
            return NotImplemented
        name = _check_for_compiler(self.name, *described)
        return getattr(registry, name)(*arguments) if name else NotImplemented

    def _why_no_more(self, arguments: Arguments) -> str:
        if self._checks.get(settings.modules_in(arguments), 0) < MAX_KINDS:
            return ""
        return f"its arguments or settings have changed more than {MAX_KINDS} times"

    def _check(self, arguments: Arguments, original: Callable[..., Any]) -> _Checked:
        modules = settings.modules_in(arguments)
        self._checks[modules] = self._checks.get(modules, 0) + 1
        try:
            proven = self.check(original, arguments)
        except Unsupported as error:
            return _Checked(error.settings or settings.Settings(arguments), None, str(error))
        self.place.check = proven.method
        return _Checked(proven.settings, proven.function)


@constant_when_compiled
def _check_for_compiler(site_name: str, *described: Any) -> str:
    """Registers the function that is to serve a compiled call. "" means the trainer's own."""
    site: Replacement = getattr(registry, site_name)
    arguments = compiling.stand_ins(described)
    original = proof.function_named(site.function)
    if original is None or why_not_now(arguments):
        return ""
    checked = site._check(arguments, original)
    # A compiled graph would not notice a later change to a global that the original reads.
    if checked.serve is None or checked.settings.has_numbers():
        site.place.reason = checked.reason or "it was compiled, and reads a global setting"
        site.place.replaced = site.place.calls > 0
        report.refresh()
        return ""
    return registry.add(checked.serve)


def why_not_now(arguments: Arguments) -> str:
    """Why a call cannot be checked, or "" if it can."""
    for each in arguments:
        if not isinstance(each, Tensor):
            continue
        if type(each) not in (Tensor, torch.nn.Parameter) or not (each.is_cpu or each.is_cuda):
            return f"it was given a {type(each).__name__} on {each.device}"
        if each.is_complex() or (each.is_floating_point() and each.dtype not in REAL):
            return f"it was given {each.dtype}"
        if each.is_cuda and torch.cuda.is_current_stream_capturing():
            return "its first call was inside the capture of a CUDA graph"
    return ""
